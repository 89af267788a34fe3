"""How the winner is chosen."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from crossfix.config.section import Section

Rule = Literal["agreement", "weighted", "self_tests", "shortest", "order"]


class RefereeConfig(Section):
    enabled: bool = Field(True, description="Ask the model about patches that tie.")
    turns: PositiveInt = Field(30, description="The most turns for one set of tied patches.")
    seconds: PositiveFloat = Field(1200, description="The most time for one set.")
    patches: int = Field(8, ge=2, description="The most tied patches shown; the shortest first.")
    prompts: dict[Literal["system", "opening", "brief"], str] = Field(
        {}, description="Templates that replace the referee's own."
    )


class SelectionConfig(Section):
    early_stop: bool = Field(True, description="Stop after the first wave if it agrees.")
    first_wave: PositiveInt = Field(3, description="Candidates that run before the others.")
    rule: Rule = Field("agreement", description="`weighted` is the paper's equation 1.")
    bug_weight: NonNegativeFloat = Field(0.3, description="For `weighted` and `self_tests`.")
    regression_weight: NonNegativeFloat = Field(0.7, description="For the same two rules.")
    tie: NonNegativeFloat = Field(0.001, description="Their scores this close to the best tie.")
    validate_tests: bool = Field(
        True, description="Only stable tests that behave as labelled on the starting tree vote."
    )
    count_cases: bool = Field(True, description="JUnit cases vote one by one.")
    require_both_kinds: bool = Field(
        False, description="A suite votes only if it has bug tests and regression tests."
    )
    similarity: bool = Field(
        True, description="For `agreement`: before length, likeness to others."
    )
    lazy: bool = Field(True, description="Stop testing once the winner can no longer change.")
    run_identical_once: bool = Field(
        True, description="A test that several candidates wrote runs once on each patch."
    )
    repeats: NonNegativeInt = Field(
        1, description="Further runs that confirm a test on which the result rests."
    )
    referee: RefereeConfig = RefereeConfig()
