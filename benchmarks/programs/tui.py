"""tui.py: opens the TUI on the latest run without a terminal, and prints how long things took."""

import asyncio
import json
import time
from statistics import median

started = time.perf_counter()


async def main() -> None:
    from textual.events import Key

    from evalconf.cli.tui.app import EvalconfApp
    from evalconf.config.project import load_project

    app = EvalconfApp(load_project())

    async def drawn() -> float:
        """When the screen has been laid out and painted."""
        painted = asyncio.Event()
        app.screen.call_after_refresh(painted.set)
        await painted.wait()
        return time.perf_counter()

    async with app.run_test(size=(200, 50)):
        while not app.screen.has_class("-filled"):
            await asyncio.sleep(0.001)
        opened, steps = await drawn() - started, []
        heading = app.screen.query_one("#heading")
        for key in "jjjjjGkkkkk":
            await asyncio.sleep(0.1)
            shown, pressed = heading.content.plain, time.perf_counter()
            app.post_message(Key(key, key))
            while heading.content.plain == shown:
                await asyncio.sleep(0)
            steps.append(await drawn() - pressed)
    print(json.dumps({"open": opened, "step": median(steps), "slowest_step": max(steps)}))


asyncio.run(main())
