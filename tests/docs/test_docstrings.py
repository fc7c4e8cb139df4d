"""`help()` teaches every public function, and the manual's list of them is current."""

import inspect
import re

import pytest

from pstop import api
from pstop.workflows import interfaces, pipelines
from tests.docs import reference

FUNCTIONS = [
    *(getattr(api, name) for name in api.__all__),
    pipelines.init_participant_wf,
    pipelines.init_group_wf,
]
INTERFACES = [interfaces.TrialTable, interfaces.FirstLevel, interfaces.GroupStep]


def section(documented, title):
    found = re.search(rf"\n{title}\n-+\n(.*?)(\n\n|$)", inspect.getdoc(documented), re.S)
    assert found, f"There is no section {title}."
    return found[1]


def described_parameters(documented):
    """Those whose line has an indented description under it."""
    lines = re.findall(r"^(\S.*)\n +\S", section(documented, "Parameters"), re.M)
    return {name.strip("* ") for line in lines for name in line.partition(" : ")[0].split(",")}


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_a_function_describes_its_parameters_and_its_result(function):
    assert described_parameters(function) == set(inspect.signature(function).parameters)
    assert "\n    " in section(function, "Returns")


@pytest.mark.parametrize("interface", INTERFACES, ids=lambda interface: interface.__name__)
def test_an_interface_describes_its_inputs_and_outputs(interface):
    earlier_steps = {f"{step.stage.name}_files" for step in interfaces.GroupStep.__subclasses__()}
    inputs = set(interface.input_spec().copyable_trait_names())
    assert described_parameters(interface) == inputs - earlier_steps - {"results_version"}
    outputs = interface.output_spec().copyable_trait_names()
    assert [name for name in outputs if f"`{name}`" not in interface.__doc__] == []


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.page_with_reference(), reference.__doc__
