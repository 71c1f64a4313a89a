"""A capture leaves debuggers and profilers as they were, and is not misled by them."""

import cProfile
import ctypes
import io
import pdb
import pstats
import sys

import autobit as torch


def afterwards():
    pass


def test_calls_at_a_debuggers_prompt_are_not_captured():
    model, x = torch.nn.Dropout(0.5), torch.ones(64)
    forward = torch.compile(lambda x: model(x), fullgraph=True)

    def stop(forward, x):
        commands, shown = io.StringIO("p forward(x).shape\n" * 4 + "continue\n"), io.StringIO()
        debugger = pdb.Pdb(stdin=commands, stdout=shown, nosigint=True, readrc=False)
        debugger.use_rawinput = False
        debugger.set_trace()
        return shown

    assert stop(forward, x).getvalue().count("[64]") == 4
    model.eval()
    assert [forward(x).tolist() for _ in range(2)] == [[1] * 64] * 2
    assert forward.explain().replays == 1


def test_cprofile_goes_on():
    with cProfile.Profile() as profile:
        torch.compile(lambda x: x * 2)(torch.ones(1))
        afterwards()
    assert "afterwards" in pstats.Stats(profile).get_stats_profile().func_profiles


def test_a_profiler_that_sys_does_not_show_goes_on_and_sees_each_call_return():
    calls, returns, names = (0, 4), (3, 5, 6), []
    depth = [0]
    kind = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.py_object, ctypes.c_int)
    install = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(
        ("PyEval_SetProfile", ctypes.pythonapi)
    )

    @kind
    def profiler(own, frame, event):
        depth[0] += (event in calls) - (event in returns)
        names.append(frame.f_code.co_name)
        return 0

    function, x = torch.compile(lambda x: x * 2), torch.ones(1)
    install(profiler, None)
    try:
        shown = sys.getprofile()
        function(x)
        afterwards()
    finally:
        install(None, None)
    assert (shown, names[-1], depth) == (None, "afterwards", [0])
    assert function(x).item() == 2
    assert function.explain().replays == 1
