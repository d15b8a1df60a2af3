"""Each stated limit, at its default, against a sidecar whose memory the kernel caps.

Each trial has a sidecar of its own, so that the peak is its own. It passes if the limit holds as stated, the sidecar
logs no error, and the next healthy call works.
"""

import asyncio

import aiohttp

from tests.soak.limits import counts, sizes
from tests.soak.limits.rig import CAP, cap_holds, rigged
from tests.soak.run import peak


async def try_limits(options):
    passed = cap_holds()
    print(f"{'ok    ' if passed else 'FAILED'} a process under the cap can't take {CAP >> 20} MiB")
    for trial in (*sizes.TRIALS, *counts.TRIALS):
        if options.match in trial.__name__.replace("_", " "):
            passed &= await _try(trial)
    return passed


async def _try(trial):
    async with rigged() as rig:
        trouble = None
        try:
            async with asyncio.timeout(180):
                await trial(rig)
                await rig.is_healthy()
        except (AssertionError, aiohttp.ClientError, OSError, ValueError, LookupError) as error:
            trouble = f"{type(error).__name__}: {str(error)[:300]}"
        errors = [line["message"][-300:] for line in rig.process.log() if line["level"] == "error"]
        memory = f"peak {peak(rig.process) >> 20} MiB" if rig.process.poll() is None else "it died"
        troubles = [*filter(None, [trouble]), *errors[:1]]
        figures = f"{memory}{f', refused in {rig.slowest:.2f} s of CPU' if rig.slowest else ''}"
        name = trial.__name__.replace("_", " ")
        print(f"{'FAILED' if troubles else 'ok    '} {name}: {figures}", *troubles, sep="\n    ")
        return not troubles
