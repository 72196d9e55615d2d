"""The answer among whatever else an agent prints."""

import pytest
from statemark import Transient
from statemark_cli.drive.adapters import find_answer

YES, NO = '{"choice": "yes"}', '{"choice": "no"}'


def test_the_last_whole_answer_counts():
    nested = '{"choice": "b", "outputs": {"plan": {"choice": "c}"}}}'
    notes = []
    found = find_answer(f'Not {YES} but {nested} {{"tokens": 5}}', notes.append)
    assert found == {"choice": "b", "outputs": {"plan": {"choice": "c}"}}}
    assert "differ" in notes[0]


@pytest.mark.parametrize(
    "printed",
    [
        f"Banner {{v1}}\n```json\n{NO}\n```\nBye.",
        f"I say {NO} to that.",
        f"{NO}\nAs I said, {NO} it is.",
        f"{YES}\nOn second thoughts:\n{NO}\nBye.",
        f'{{"choice": "yes",}}\n{NO}',
        f'{{"log": "cut sho\n{NO}\n{{"level": info}}',
        f'{NO}\n{{"properties": {{"choice": {{}}}}}}',
        pytest.param('{"a": 1\n' * 20_000 + NO, id="many broken lines"),
    ],
)
def test_noise_does_no_harm(printed):
    assert find_answer(printed) == {"choice": "no"}


@pytest.mark.parametrize(
    ("printed", "reason"),
    [
        (f'{{"choice": "no", "outputs": {{"was": {YES}, "why": "cut o', "not valid"),
        (f'{{"choice": "no", "outputs": {{"was": {YES}, "a": "1\n2"}}}}', "not valid"),
        (f'{{"outputs": {{"why": "I saw\n{YES}\nand', "not valid"),
        (f'{{"log": {YES},}}', "not valid"),
        (f"{{'choice': 'no', 'outputs': {YES}}}", "not valid"),
        (f'Such as {YES}. Mine:\n{{"choice": "no",}}', "not valid"),
        (f"{YES}\n{{choice: no}}", "not valid"),
        (f'{YES}\n{{"choi', "not valid"),
        (f"{NO}\nI would have printed {YES} had it passed.", "differ"),
        (f"{NO}\nOr else {YES}", "differ"),
        (f"I say {NO}, as {YES} is wrong.", "differ"),
    ],
)
def test_a_doubtful_answer_is_not_taken(printed, reason):
    with pytest.raises(Transient, match=reason):
        find_answer(printed)
