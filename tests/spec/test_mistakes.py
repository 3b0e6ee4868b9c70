import pytest

from tests.spec.mistakes import FILES, cases, output_for

CASES = [pytest.param(*case, id=case[0]) for file in FILES for case in cases(file)]


@pytest.mark.parametrize(("name", "text", "output"), CASES)
def test_a_wrong_spec_gets_its_exact_output(name, text, output):
    assert output
    assert output_for(name, text) == output
