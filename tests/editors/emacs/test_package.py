"""Linters, and what loading the package costs. The `package` fixture compiles with warnings as errors."""

import re
import shutil
import subprocess

import pytest

from tests.editors.emacs.driver import PACKAGE, batch, lisp

SOURCES = sorted(PACKAGE.glob("*.el"))


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.name)
def test_each_file_compiles_alone_without_warnings(source, package, tmp_path):
    strict = "(setq byte-compile-error-on-warn t)"
    done = batch("-L", package, "--eval", strict, "-f", "batch-byte-compile", shutil.copy(source, tmp_path))
    assert (done.returncode, done.stdout) == (0, "")


def test_checkdoc_has_nothing_to_say():
    """It exits with 0 whatever it finds."""
    assert batch("--eval", "(while argv (checkdoc-file (pop argv)))", *SOURCES).stdout == ""


def test_package_lint_misses_only_a_home_page():
    setup = f"""(progn (require 'package)
      (add-to-list 'package-directory-list "/usr/share/emacs/site-lisp/elpa")
      (package-initialize) (require 'package-lint)
      (setq package-lint-main-file {lisp(PACKAGE / "codemeld.el")}))"""
    found = batch("--eval", setup, "-f", "package-lint-batch-and-exit", *SOURCES).stdout.splitlines()
    # Debian's package-lint is older than Emacs 28, which it therefore takes for unreleased.
    messages = [line.partition(": ")[2] for line in found if ".el:" in line and "all released" not in line]
    assert messages == ["error: Package should have a Homepage or URL header."], found


def test_from_a_clone_on_the_load_path_only_one_file_loads_until_first_use(world):
    repository = shutil.copytree(PACKAGE, world.folder / "source/editors/emacs").parents[1]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run(["git", *arguments], cwd=repository, env=world.env, check=True)
    world.git("clone", "-q", repository.as_uri(), world.folder / "clone")
    script = f"""(let ((before features) (keys (copy-keymap global-map)))
      (add-to-list 'load-path {lisp(world.folder / "clone/editors/emacs")})
      (require 'codemeld)
      (global-codemeld-mode)
      (princ (list (butlast features (length before))
                   (process-list) (equal keys global-map)))
      (add-hook 'codemeld-event-functions
                (lambda (event) (when (equal (plist-get event :type) "turn_end")
                                  (princ (buffer-string)) (kill-emacs 0))))
      (codemeld-ask "Hello")
      (while t (accept-process-output nil 1)))"""
    done = batch("--eval", script, cwd=world.root, env=world.env, timeout=120)
    assert "((codemeld) nil t)" in done.stdout and "> Hello\n\nok\n" in done.stdout


def test_the_mode_can_be_global_or_for_one_buffer():
    script = """(progn (require 'codemeld) (define-key codemeld-mode-map [f9] 'codemeld)
      (dolist (step '((ignore) (global-codemeld-mode) (codemeld-mode -1) (set-buffer " other")
                      (global-codemeld-mode 'toggle) (codemeld-mode)))
        (get-buffer-create " other") (eval step) (princ (if (key-binding [f9]) "+" "-"))))"""
    assert batch("-L", PACKAGE, "--eval", script).stdout == "-+-+-+"


def test_every_command_with_a_cookie_loads_on_first_use():
    text = "".join(source.read_text() for source in SOURCES)
    names = re.findall(r";;;###autoload.*\n\(\S+ (\S+)", text)
    script = f"(progn (require 'codemeld) (dolist (name '({' '.join(names)})) (princ (commandp name))))"
    assert names and batch("-L", PACKAGE, "--eval", script).stdout == "t" * len(names)
