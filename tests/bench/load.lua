-- wrk ... -- EXPECT PATHS TOOLS TURNS KIND SALT
-- A reply counts as good only if it is a 200 whose body has EXPECT near its start, and no MCP error.
local threads = {}
function setup(thread) table.insert(threads, thread) end

function init(args)
  expect, paths, tools, turns, kind, salt = args[1], tonumber(args[2]), tonumber(args[3]), tonumber(args[4]), args[5], args[6]
  sent, good, bad = 0, 0, 0
end

local CALL = [[{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"stock","arguments":{"sku":"%s"},"_meta":{]]
  .. [["io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}]]

function request()
  sent = sent + 1
  local item = paths > 0 and tostring(sent % paths) or salt .. sent  -- no number of paths: each is new
  local headers = {["Accept"] = "application/json", ["User-Agent"] = "bench", ["Authorization"] = "Bearer caller"}
  if turns > 0 then headers["Failsoft-Turn"] = salt .. math.floor(sent / turns) end
  if kind == "mcp" then
    headers["Accept"], headers["Content-Type"] = "application/json, text/event-stream", "application/json"
    headers["Mcp-Protocol-Version"], headers["Mcp-Method"], headers["Mcp-Name"] = "2026-07-28", "tools/call", "stock"
    return wrk.format("POST", wrk.path, headers, CALL:format(sent, item))
  end
  return wrk.format("GET", wrk.path:gsub("TOOL", sent % tools) .. "/" .. item, headers)
end

function response(status, headers, body)
  local fine = status == 200 and body:sub(1, 2000):find(expect, 1, true) and not body:sub(1, 4000):find('"isError":true', 1, true)
  if fine then good = good + 1 else bad = bad + 1 end
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format('{"good":%d,"bad":%d,"seconds":%f,"p50":%f,"p99":%f}\n', threads[1]:get("good"),
    threads[1]:get("bad") + errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
