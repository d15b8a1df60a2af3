"""A scripted model. It is no language model: it is four rules, and it sees nothing but the messages it is given.

The third rule is the habit that makes plain retries fail: a model copies its own earlier attempt. The script assumes
that habit. It does not show how often real models have it.
"""

import json
import re
from datetime import date


def complete(messages):
    """The next message, in the OpenAI chat shape."""
    seen = "\n".join(message["content"] or "" for message in messages)
    queries = [call for m in messages for call in m.get("tool_calls", ()) if call["function"]["name"] == "run_sql"]
    id = f"call_{len(messages)}"

    # 1. With a total in sight, answer.
    if total := re.search(r'"total": ?(\d+)', seen):
        return {"role": "assistant", "content": f"The total is {int(total[1]) / 100:.2f}."}
    # 2. Without the employee's id, look it up.
    if not (employee := re.search(r'"id": ?(\d+)', seen)):
        return _call(id, "find_employee", name=re.search(r"did (.+) spend", seen)[1])
    # 3. With a query of its own in sight, apologise and write it again.
    if queries:
        return _call(id, "run_sql", "Sorry, let me try that again.", **json.loads(queries[-1]["function"]["arguments"]))
    # 4. Write a query: with the date column if the context names it, and otherwise with a guess.
    start, end = _last_quarter(date.fromisoformat(re.search(r"Today is (\S+)\.", seen)[1]))
    period = (
        f"spent_on >= '{start}' AND spent_on < '{end}'" if "spent_on" in seen else f"quarter = {start.month // 3 + 1}"
    )
    return _call(
        id, "run_sql", sql=f"SELECT sum(cents) AS total FROM expenses WHERE employee_id = {employee[1]} AND {period}"
    )


def _call(id, tool, content=None, /, **arguments):
    call = {"id": id, "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    return {"role": "assistant", "content": content, "tool_calls": [call]}


def _last_quarter(today):
    this = today.year * 4 + (today.month - 1) // 3
    return [date(quarter // 4, quarter % 4 * 3 + 1, 1) for quarter in (this - 1, this)]
