;;; codemeld-mode.el --- The minor mode for a single buffer  -*- lexical-binding: t -*-

;; SPDX-License-Identifier: MIT

;;; Commentary:

;; It has a file of its own because, uncompiled, `define-minor-mode' takes
;; ten times as long to load as all of codemeld.el.

;;; Code:

(require 'codemeld)

;;;###autoload
(define-minor-mode codemeld-mode
  "Show the agent's mode, sandbox and waiting approvals in the mode line."
  :keymap codemeld-mode-map)

(provide 'codemeld-mode)
;;; codemeld-mode.el ends here
