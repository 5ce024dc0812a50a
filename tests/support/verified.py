"""Made-up candidates, with their votes."""

from demur.protocols.grounded.classes import STRATA
from demur.protocols.grounded.making.candidates import Candidate, Source
from demur.protocols.grounded.making.verification import Ballot, Verified

_BALLOTS = {ballot[0]: ballot for ballot in Ballot}


def voted(votes="P", generator="a", source=0, stratum=0, lever="One"):
    """`votes` has a letter for each of the verifiers a, b, c and d: P, F, E or M."""
    original = Source(str(source), "When does it open?", ["It opens at nine."], ["nine"])
    edit = (lever, "When does it open?", ["It opens at nine, or ten."], "Added a time.")
    ballots = {name: _BALLOTS[vote] for name, vote in zip("abcd", votes, strict=False)}
    return Verified(
        Candidate(original, generator, *STRATA[stratum], *edit), ["One", "Two"], ballots
    )
