// Keeps the parts of a page that are marked data-live fresh, by fetching the same page again. All else works without it.
"use strict";

const PAUSE_MS = 3000;
const button = document.getElementById("live");
const parts = () => document.querySelectorAll("[data-live]");

let paused = false;

function show(text) {
  button.textContent = text;
  button.dataset.state = text.toLowerCase();
}

// Nobody should lose their place, or the text that they are selecting, to a refresh.
function inUse(part) {
  const selection = getSelection();
  return part.querySelector(":focus-visible") || (!selection.isCollapsed && selection.containsNode(part, true));
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
  if (paused) return;
  if (!response.ok) return show(response.status === 401 ? "Signed out" : "Stale");
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of [document.getElementById("alerts"), ...parts()]) {
    const fresh = page.getElementById(part.id);
    if (fresh && !fresh.isEqualNode(part) && !inUse(part)) part.replaceWith(fresh);
  }
  show("Live");
}

async function repeat() {
  if (!paused && !document.hidden) await refresh().catch(() => show("Offline"));
  button.hidden = !parts().length;
  if (!button.hidden) setTimeout(repeat, PAUSE_MS);
}

// The answer to a form has an address that can't be fetched again.
if (button && parts().length && !location.pathname.startsWith("/console/try/")) {
  show("Live");
  button.hidden = false;
  button.addEventListener("click", () => show((paused = !paused) ? "Paused" : "Live"));
  setTimeout(repeat, PAUSE_MS);
}
