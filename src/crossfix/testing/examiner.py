"""The one owner of the tests that count."""

from crossfix.testing.judge import Judge


class Examiner:
    def __init__(self, judge: Judge) -> None:
        self.judge = judge
