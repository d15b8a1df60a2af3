"""A tool as it runs: its contract, the way to it, and the state that its calls share."""

from dataclasses import dataclass, field

from failsoft.contract import Terms, Tool
from failsoft.contract.when import View
from failsoft.flight import Flight, Resolve, Upstream
from failsoft.model import Call, Effect
from failsoft.policy.breaker import Breaker
from failsoft.policy.bulkhead import Bulkhead
from failsoft.policy.retry import RetryBudget
from failsoft.upstream.redaction import Redactor

_WHICH_TOOL = {"protocol", "upstream", "trust_annotations"}


@dataclass(eq=False)
class Route:
    tool: Tool
    upstream: Upstream
    redactor: Redactor
    breaker: Breaker
    retries: RetryBudget
    bulkhead: Bulkhead = field(default_factory=Bulkhead)
    flights: set[Flight] = field(default_factory=set)
    """The calls under way."""
    resolve: Resolve = field(init=False)

    def read(self, call: Call) -> tuple[View, Terms, Effect]:
        """What selectors see of a call, the terms that it is held to, and whether it writes."""
        view = self.upstream.view(call)
        terms = self.tool.terms(call.operation, call.intent, view)
        return view, terms, terms.effect(view, self.upstream.effect(call))

    def inherit(self, old: "Route") -> None:
        """Takes over, at a reload, whatever state is still true of the tool."""
        contract = self.tool.contract
        if old.tool.contract.model_dump(include=_WHICH_TOOL) != contract.model_dump(include=_WHICH_TOOL):
            return
        self.retries, self.bulkhead = old.retries, old.bulkhead
        if old.breaker.spec == contract.breaker:
            self.breaker = old.breaker
        if not contract.upstream.tls.model_fields_set:  # certificates may have changed under the same names
            self.upstream, self.flights = old.upstream, old.flights
