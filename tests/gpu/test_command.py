"""benchmarks/gpu.py"""

import sys

from benchmarks import gpu


def test_without_a_gpu_it_says_so_and_fails(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert "There is no GPU" in gpu.main([])


def test_a_part_shows_its_last_lines_and_whether_it_passed(capsys):
    assert gpu.run(["-c", "print(1); print(2); print(3)"], 60, lines=2)
    assert not gpu.run(["-c", "raise SystemExit('broken')"], 60, lines=2)
    assert capsys.readouterr().out == "2\n3\nbroken\n"


def test_a_part_that_runs_out_of_time_is_stopped_and_fails(capsys):
    assert not gpu.run(["-c", "while True: pass"], 0, lines=2)
    assert "stopped after 0 s" in capsys.readouterr().out
