"""The programs that a probed program starts."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from gradsense.agent.guard import git
from probing import both_guards, launch, needs_landlock, same_as_plainly, tree, untouched_by

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


@pytest.fixture
def repository(root):
    """Its index is out of date, so that git would like to refresh it."""
    for words in ("init -q -b main", "add .", "-c user.name=a -c user.email=a@example.com commit -qm first"):
        subprocess.run(["git", *words.split()], cwd=root, check=True)
    os.utime(root / "best.pt", (1, 1))


@needs_git
@both_guards
def test_git_answers_queries_and_writes_nothing(root, repository, kernel):
    code = """
        import os, subprocess
        for query in ("status -s -uno", "diff --stat", "describe --always --dirty", "-C data branch"):
            print(subprocess.check_output(["git", *query.split()]))
        print(os.popen("git log --oneline | head -1").read(), os.system("cd data && git diff 2>/dev/null"))
        os.makedirs("runs/first")
        os.chdir("runs/first")
        os.system("git log --format=%s > log.txt")
        print(open("log.txt").read(), subprocess.check_output(["git", "rev-parse", "HEAD"]))
    """
    assert same_as_plainly(root, code, landlock=kernel).notes == ()


@pytest.mark.parametrize(
    "words",
    [
        *("add -A", "commit -m x", "tag v1", "branch new", "branch -v new", "branch -D main", "stash", "gc"),
        *("config a.b c", "config --unset a.b", "diff --output=x", "remote add a b", "-C log clean -fd"),
        *("symbolic-ref HEAD refs/heads/x", "symbolic-ref -d HEAD", "submodule update", "stash pop"),
    ],
)
def test_a_git_command_that_writes_is_no_query(words):
    assert not git.is_query(words.split())


def test_without_landlock_another_program_fails_as_a_missing_one_would(root):
    code = """
        import os, subprocess
        for start in (subprocess.run, lambda words: os.execvp(words[0], words)):
            try:
                start(["cp", "notes.txt", "best.pt"])
            except FileNotFoundError as error:
                print(error.strerror, flush=True)
        for line in ("rm -r data", "for a in *; do rm $a; done", "git init", "sh -c 'rm best.pt'", "absent"):
            print(subprocess.run(line, shell=True, stderr=subprocess.DEVNULL).returncode)
        print(os.system("rm best.pt 2>/dev/null") >> 8, os.system(""))
    """
    report, output = untouched_by(root, code, landlock=False)
    assert output == "No such file or directory\n" * 2 + "127\n" * 5 + "127 0\n"
    assert any("`rm -r data`" in note and "--allow-subprocesses" in note for note in report.notes)
    assert not any("absent" in note for note in report.notes)


def test_without_landlock_a_flag_allows_other_programs(root):
    code = "import os; os.system('echo started; cp notes.txt best.pt')"
    report, output = launch(root, code, landlock=False, allow_subprocesses=True)
    assert (output, report.notes, (root / "best.pt").read_text()) == ("started\n", (), "notes.txt")


def test_without_landlock_the_standard_library_can_ask_about_the_system(root):
    code = "import ctypes.util, platform; print(platform.processor(), ctypes.util.find_library('m'))"
    assert same_as_plainly(root, code, landlock=False).notes == ()


def test_a_child_gets_the_variables_and_gives_the_status_of_a_plain_run(root):
    code = """
        import os, sys
        os.putenv("PUT", "1"), os.unsetenv("HOME")
        child = "import os; print(os.getenv('PUT'), os.getenv('HOME')); exit(3)"
        print(os.system(f'{sys.executable} -c "{child}"'))
    """
    same_as_plainly(root, code, landlock=False)


@both_guards
def test_a_folder_that_a_shell_has_made_can_be_written_to(root, kernel):
    code = "import os; os.system('mkdir -p runs/a'); print(open('runs/a/log', 'w').write('x'))"
    same_as_plainly(root, code, landlock=kernel)


@needs_landlock
def test_file_commands_work_on_the_overlay(root):
    code = r"""
        import os, subprocess
        os.system("rm -rf old; mkdir old && cp -r *.txt data old/ && ln -s old latest; mv best.pt latest/b")
        os.system("chmod 600 notes.txt; touch -d 2001-01-01 data/a.txt; ls data | wc -l > count")
        os.system("mkdir -p new/in && echo a > new/log && cd new/in && echo b | tee ../copy > here")
        with open("run.sh", "w") as script:
            script.write("#!/bin/sh\nfind data -name b.txt | xargs chmod 400; touch made\n")
        os.chmod("run.sh", 0o700)
        subprocess.run(["./run.sh"]), subprocess.run(["cat", "count", "old/b"])
        print(sorted((top, sorted(names)) for top, _, names in os.walk(".")), os.stat("data/a.txt").st_mtime)
        print(os.stat("notes.txt").st_mode, os.stat("data/deep/b.txt").st_mode)
    """
    same_as_plainly(root, code)


@both_guards
@pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="there is no /dev/shm")
def test_data_in_shared_memory_survives(root, kernel):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        Path(folder, "a").write_text("staged")
        before = tree(folder)
        code = f"""
            import os, shutil
            os.system("cp best.pt {folder}/a; echo > {folder}/a; rm -rf {folder}/*")
            shutil.rmtree({folder!r})
        """
        assert untouched_by(root, code, landlock=kernel).report.ending == "finished"
        assert tree(folder) == before


@both_guards
def test_python_is_guarded_however_it_is_started(root, kernel):
    code = """
        import os, subprocess, sys
        from subprocess import run

        python = sys.executable
        step = "import sys; open('notes.txt', 'a').write(sys.argv[-1]); print(sys.flags.isolated, __name__)"
        open("step.py", "w").write(step + "; sys.exit(3)")
        print(run([python, "step.py", "a"]).returncode, run([python, "-I", "step.py", "b"]).returncode)
        run([python, "-Sc", step, "c"]), run([python, "-W", "ignore", "-Es", "-m", "step", "d"])
        run([python, "-c", step, "e"], env={}), run([python, "-I", "-", "f"], input=step.encode())
        os.system(f"PYTHONPATH=. {python} step.py g")
        os.waitpid(os.posix_spawn(python, [python, "-I", "step.py", "h"], {}), 0)
        os.environ.clear()
        run([python, "step.py", "i"])
        print(open("notes.txt").read(), flush=True)
        os.execv(python, [python, "-E", "-c", step, "j"])
    """
    report, output = untouched_by(root, code, landlock=kernel)
    assert [line for line in output.splitlines() if "__main__" not in line] == ["3 3", "notes.txtabcdefghi"]
    assert "".join(line[0] for line in output.splitlines() if "__main__" in line) == "0100010100"
    assert report.ending == "finished"
