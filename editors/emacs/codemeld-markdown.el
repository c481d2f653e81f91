;;; codemeld-markdown.el --- Highlight Markdown as it comes into view  -*- lexical-binding: t -*-

;; SPDX-License-Identifier: MIT

;;; Commentary:

;; Only what is on screen is styled, so a long chat costs no more than a
;; short one.

;;; Code:

(require 'codemeld-places)

(defface codemeld-heading '((t :inherit (bold font-lock-function-name-face)))
  "The face of Markdown headings."
  :group 'codemeld)

(defface codemeld-code '((t :inherit (fixed-pitch font-lock-constant-face)))
  "The face of code in Markdown."
  :group 'codemeld)

(defconst codemeld--markdown-rules
  '(("^#\\{1,6\\} .*" 0 codemeld-heading)
    ("^ *>.*" 0 font-lock-doc-face)
    ("^ *\\([-*+]\\|[0-9]+[.)]\\) " 1 font-lock-keyword-face)
    ("\\*\\*[^*\n]+\\*\\*" 0 bold)
    ("\\(?:^\\| \\)\\([*_][^*_ \n][^*_\n]*[*_]\\)\\(?:$\\|[ .,;:]\\)" 1 italic)
    ("\\(\\[[^][\n]+]\\)([^()\n]+)" 1 underline)
    ("`[^`\n]+`" 0 codemeld-code))
  "A regexp, a group of it and a face.  Later rules win.")

(defconst codemeld--language-aliases
  '(("bash" . "sh") ("shell" . "sh") ("elisp" . "emacs-lisp") ("cpp" . "c++")
    ("javascript" . "js") ("py" . "python")))

(defconst codemeld--largest-highlighted-code 20000)

(defun codemeld--style-markdown (origin limit start end &optional plain-code)
  "Style START to END, within the Markdown from ORIGIN to LIMIT.
With PLAIN-CODE, code is not highlighted in its own language.
The newline that ends a code block gets the property `codemeld-after-code'."
  (remove-list-of-text-properties start end '(face mouse-face))
  (goto-char origin)
  (while (< (point) end)
    (let* ((prose (point))
           (fence (and (re-search-forward "^ *\\(```+\\|~~~+\\) *\\([^` \n]*\\)[^`\n]*$" end 'move)
                       (match-string 1)))
           (opening (if fence (match-beginning 0) end))
           (language (and fence (match-string 2)))
           (code (point))
           (closing (and fence (re-search-forward (concat "^ *" fence "+ *$") limit 'move)
                         (match-beginning 0))))
      (when (and closing (< (point) limit))
        (put-text-property (point) (1+ (point)) 'codemeld-after-code t))
      (when (> (point) start)
        (save-excursion
          (codemeld--style-prose (max start prose) (min end opening))
          (codemeld--set-face (max start opening) (min end (if closing (line-end-position) limit)) 'shadow)
          (let ((from (max start code)) (to (min end (or closing limit))))
            (codemeld--set-face from to 'codemeld-code)
            (when (and closing (not plain-code) (< from to)
                       (< (- closing code) codemeld--largest-highlighted-code))
              (codemeld--style-code language code from to))))))))

(defun codemeld--set-face (start end face)
  "Put FACE on START to END, if that is a region."
  (when (< start end) (put-text-property start end 'face face)))

(defun codemeld--style-prose (start end)
  "Style the Markdown from START to END, which has no code block."
  (when (< start end)
    (save-excursion
      (pcase-dolist (`(,regexp ,group ,face) codemeld--markdown-rules)
        (goto-char start)
        (while (re-search-forward regexp end t)
          (codemeld--set-face (match-beginning group) (match-end group) face)))
      (goto-char start)
      (while (codemeld--search-place end)
        (add-text-properties (match-beginning 0) (point) '(face link mouse-face highlight))))))

(defun codemeld--style-code (language origin start end)
  "Style START to END of the code in LANGUAGE that begins at ORIGIN.
The model names the language, so only a loaded programming mode will do."
  (let* ((name (downcase language))
         (mode (intern-soft (concat (alist-get name codemeld--language-aliases name nil #'equal) "-mode")))
         (target (current-buffer))
         (inhibit-message t)
         (message-log-max nil))
    (when (and (fboundp mode) (not (autoloadp (symbol-function mode)))
               (or (eq mode 'diff-mode) (provided-mode-derived-p mode 'prog-mode)))
      (with-temp-buffer
        (ignore-errors
          (delay-mode-hooks (funcall mode))
          ;; These would read the files that a diff names, and run a program.
          (setq-local diff-font-lock-syntax nil diff-refine nil)
          (insert-buffer-substring-no-properties target origin end)
          (goto-char (- start origin -1))
          (save-excursion (font-lock-ensure (point) (point-max)))
          (while (not (eobp))
            (let ((from (+ origin (point) -1))
                  (face (list (or (get-text-property (point) 'face) 'default) 'fixed-pitch)))
              (goto-char (next-single-property-change (point) 'face nil (point-max)))
              (put-text-property from (+ origin (point) -1) 'face face target))))))))

(provide 'codemeld-markdown)
;;; codemeld-markdown.el ends here
