;;; codemeld-blocks.el --- Foldable lines in the chat  -*- lexical-binding: t -*-

;; SPDX-License-Identifier: MIT

;;; Commentary:

;; A block is a tool call, a question, some reasoning or the like: one line,
;; with a body that is inserted only while it is open.  A child agent's
;; calls are blocks within its block.

;;; Code:

(require 'cl-lib)
(require 'diff-mode)
(require 'subr-x)

(cl-defstruct (codemeld--block (:constructor codemeld--block-make) (:copier nil))
  title summary body open place ask parent
  state     ; running, waiting, done, failed or nil
  children) ; the latest first

(defconst codemeld--live-lines 4 "How much of its progress a running block shows.")

(defconst codemeld--longest-line 2000 "Longer lines are broken, since Emacs is slow to show them.")

(defmacro codemeld--writing (&rest body)
  "Run BODY at the end of the chat.  Whoever was at the end stays there."
  (declare (indent 0) (debug t))
  `(let ((inhibit-read-only t)
         (at-end (eobp))
         (following (seq-filter (lambda (window) (= (window-point window) (point-max)))
                                (get-buffer-window-list nil nil t))))
     (save-excursion (save-restriction (widen) (goto-char (point-max)) ,@body))
     (when at-end (goto-char (point-max)))
     (dolist (window following) (set-window-point window (point-max)))))

(defun codemeld--fill-windows ()
  "Scroll the windows that follow the chat, so that none is half empty."
  (dolist (window (get-buffer-window-list nil nil t))
    (when (= (window-point window) (point-max))
      (with-selected-window window (recenter -1)))))

(defun codemeld--insert (text)
  "Insert TEXT, and break any overlong line that results."
  (let ((start (line-beginning-position)))
    (insert text)
    (let ((end (point-marker)))
      (goto-char start)
      (while (> (- end (point)) codemeld--longest-line)
        (let ((limit (+ (point) codemeld--longest-line)))
          (goto-char limit)
          (if (search-backward "\n" (- limit codemeld--longest-line) t)
              (forward-char)
            (search-backward " " (- limit 80) t)
            (insert-and-inherit "\n"))))
      (goto-char end)
      (set-marker end nil))))

(defun codemeld--diff-faces (diff)
  "Return DIFF, which other text may precede, with its lines coloured."
  (let (begun)
    (mapconcat (lambda (line)
                 (setq begun (or begun (string-prefix-p "@@" line)))
                 (propertize line 'face (pcase (and begun (string-to-char line))
                                          (?+ 'diff-added) (?- 'diff-removed) (?@ 'diff-hunk-header))))
               (split-string diff "\n") "\n")))

(defun codemeld--block-text (block indent)
  "Return the text of BLOCK, shown INDENT deep."
  (let* ((open (codemeld--block-open block))
         (state (codemeld--block-state block))
         (body (codemeld--block-body block))
         (children (codemeld--block-children block))
         (deeper (concat indent "  "))
         (shown (cond (open (if (functionp body) (funcall body) body))
                      ((and (eq state 'running) (stringp body))
                       (string-join (last (split-string body "[\n\r]" t) codemeld--live-lines) "\n")))))
    (concat
     (propertize
      (concat (propertize (cond ((not (or body children)) "  ") (open "▾ ") (t "▸ ")) 'face 'shadow)
              (pcase state
                ('running (propertize "… " 'face 'shadow))
                ('waiting (propertize "? " 'face 'warning))
                ('done (propertize "✓ " 'face 'success))
                ('failed (propertize "✗ " 'face 'error)))
              (propertize (codemeld--block-title block) 'face (pcase state ('waiting 'warning) ('nil 'shadow)))
              (when-let* ((summary (codemeld--block-summary block)))
                (propertize (concat "  " summary) 'face 'shadow))
              "\n")
      'codemeld-block block 'line-prefix indent 'wrap-prefix (concat deeper "  "))
     (mapconcat (lambda (child) (codemeld--block-text child deeper))
                (reverse (cond (open children) ((eq state 'running) (seq-take children codemeld--live-lines))))
                "")
     (unless (member shown '(nil ""))
       (propertize (concat shown (unless (string-suffix-p "\n" shown) "\n")) 'codemeld-block block
                   'line-prefix (concat deeper "  ") 'wrap-prefix (concat deeper "  "))))))

(defun codemeld--add-block (parent &rest slots)
  "Show a new block with SLOTS, within PARENT or else at the end.  Return it."
  (let ((block (apply #'codemeld--block-make :parent parent slots)))
    (if parent
        (progn (push block (codemeld--block-children parent)) (codemeld--redraw parent))
      (codemeld--writing
        (unless (or (bobp) (get-text-property (1- (point)) 'codemeld-top)) (insert "\n"))
        (codemeld--insert (propertize (codemeld--block-text block "") 'codemeld-top block))))
    block))

(defun codemeld--redraw (block)
  "Show BLOCK as it is now.  It is sought from the end, where the live ones are."
  (let ((top (or (codemeld--block-parent block) block))
        (here (point))
        inside)
    (codemeld--writing
      (while (not (or (bobp) (eq (get-text-property (1- (point)) 'codemeld-top) top)))
        (goto-char (previous-single-property-change (point) 'codemeld-top nil 1)))
      (unless (bobp)
        (let* ((end (point))
               (start (goto-char (previous-single-property-change end 'codemeld-top nil 1))))
          (codemeld--insert (propertize (codemeld--block-text top "") 'codemeld-top top))
          (delete-region (point) (+ (point) (- end start)))
          (setq inside (and (<= start here) (< here end) (if (< here (point)) here start))))))
    (when inside (goto-char inside))))

(defun codemeld-toggle-fold ()
  "Open or close the block at point."
  (interactive nil codemeld-chat-mode)
  (let ((block (or (get-text-property (point) 'codemeld-block) (user-error "Nothing to unfold here"))))
    (goto-char (previous-single-property-change (1+ (point)) 'codemeld-block nil (point-min)))
    (cl-callf not (codemeld--block-open block))
    (codemeld--redraw block)))

(provide 'codemeld-blocks)
;;; codemeld-blocks.el ends here
