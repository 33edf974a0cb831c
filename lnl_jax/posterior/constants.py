"""Every number in the audit's model that was chosen by looking at results. They are the same for all data.

`experiments/score_audit.py --set NAME=VALUE` shows what one is worth. Sizes that only bound time or memory, and numbers
that follow from a formula, stand beside the code that uses them.
"""

from dataclasses import dataclass


@dataclass(slots=True)
class Constants:
    """The numbers, by the step that reads them."""

    # The heads
    fewest_to_judge: int = 5  # rows of a label
    neighbours: int = 10
    spreading: float = 0.8  # the share of a row's labels that it passes on to its neighbours in each step
    boosting: float = 6.0  # the learning rate of the trees, times their rounds
    weight_decay: float = 0.4  # of the linear head
    unknown_bar: float = 0.3  # the share of the usual information that a label must gain, or its row may have no class

    # The likelihood
    resemblance: float = 0.6  # a look-alike label is drawn in proportion to this power of the classes' chances
    even_slips_log_odds: float = 2.0  # that all classes slip equally often, and not a rare one the most
    vagueness_cost: float = 0.05  # in nats, of a row that is half in a class and half in none
    slip_chance: float = 0.03  # that a person's decision is itself a mistake

    # The prior of the calibration
    most_shift: float = 5.0  # of the log-odds of a wrong label, for the errors that labels cannot show
    unexplained_power: float = 1.5
    hard_chance: float = 0.15  # that labels which look wrong are only hard to predict
    hard_shift: float = 8.0  # how far that would lower those log-odds
    shift_spread: float = 0.8
    slope_spread: float = 0.3
    label_spread: float = 0.7

    # The verdicts
    least_to_flag: float = 0.35
    sure_from: float = 0.9  # a label is changed before a spot check only if it is this likely to be wrong
    unknown_from: float = 0.6  # this chance errs on the low side: past it, over nine rows in ten had no class

    # New rows
    members_past_the_bar: float = 0.01


CONSTANTS = Constants()

READ_AFTER_THE_HEADS = (
    *("most_shift", "unexplained_power", "hard_chance", "hard_shift", "shift_spread", "slope_spread", "label_spread"),
    *("least_to_flag", "sure_from", "unknown_from"),
)
"""The constants that can be tried without fitting the heads again."""
