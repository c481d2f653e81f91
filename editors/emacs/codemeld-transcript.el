;;; codemeld-transcript.el --- Show a chat's events  -*- lexical-binding: t -*-

;; SPDX-License-Identifier: MIT

;;; Commentary:

;; The chat buffer only grows at its end, except for blocks that are still
;; live.

;;; Code:

(require 'ansi-color)
(require 'codemeld-blocks)
(require 'codemeld-markdown)

(defface codemeld-prompt '((t :inherit (bold font-lock-keyword-face)))
  "The face of what the user said."
  :group 'codemeld)

(defvar-local codemeld--live-blocks nil "An alist of the blocks that events may still change.")
(defvar-local codemeld--stream nil "A marker where the reply that is streaming goes on.")

(defun codemeld--markdown-origin (position)
  "Return where to parse from, to style the model's text at POSITION.
That is the last code block known to have ended, or else the reply's start."
  (let ((after-code (previous-single-property-change position 'codemeld-after-code nil (point-min))))
    (previous-single-property-change (1+ position) 'codemeld-prose nil after-code)))

(defun codemeld--style-chat (start end)
  "Style the model's text on the lines from START to END."
  (save-excursion
    (setq start (progn (goto-char start) (line-beginning-position))
          end (progn (goto-char end) (line-end-position)))
    (let ((from start))
      (while (setq from (text-property-any from end 'codemeld-prose t))
        (let ((limit (next-single-property-change from 'codemeld-prose nil (point-max))))
          ;; Starting a major mode is too much work for a frame, so code waits for the reply's end.
          (codemeld--style-markdown (codemeld--markdown-origin from) limit from (min end limit)
                                    (and codemeld--stream (= limit codemeld--stream)))
          (setq from (min end limit)))))
    `(jit-lock-bounds ,start . ,end)))

(defun codemeld--add-paragraph (text &optional face)
  "Add TEXT to the chat, in FACE."
  (codemeld--writing
    (unless (bobp) (insert "\n"))
    (codemeld--insert (concat (if face (propertize text 'face face) text) "\n"))))

(defun codemeld--add-prose (text)
  "Add TEXT to the model's reply."
  (unless codemeld--stream
    (codemeld--add-paragraph "")
    (setq codemeld--stream (copy-marker (buffer-size))))
  (codemeld--writing
    (goto-char codemeld--stream)
    (codemeld--insert (propertize text 'codemeld-prose t))
    (set-marker codemeld--stream (point))))

(defun codemeld--end-prose ()
  "End the model's reply, and have its code highlighted."
  (codemeld--take-block 'reasoning)
  (when codemeld--stream
    (codemeld--writing
      (goto-char codemeld--stream)
      (let ((start (previous-single-property-change (point) 'codemeld-prose nil 1)))
        (skip-chars-backward "\n" start)
        (delete-region (point) codemeld--stream)
        (jit-lock-refontify start (point))))
    (set-marker codemeld--stream nil)
    (setq codemeld--stream nil)))

(defmacro codemeld--live-block (key)
  "Return the live block under KEY.  This can be set."
  `(alist-get ,key codemeld--live-blocks nil 'remove #'equal))

(defun codemeld--take-block (key)
  "Return the live block under KEY, which is then live no more."
  (prog1 (codemeld--live-block key) (setf (codemeld--live-block key) nil)))

(defun codemeld--finish-block (block state summary)
  "Show BLOCK in its last STATE, with SUMMARY."
  (setf (codemeld--block-state block) state (codemeld--block-summary block) summary)
  (codemeld--redraw block))

(defun codemeld--add-reasoning (text)
  "Add TEXT to the model's reasoning, which is folded."
  (let ((block (or (codemeld--live-block 'reasoning)
                   (setf (codemeld--live-block 'reasoning)
                         (codemeld--add-block nil :title "Thinking" :body "")))))
    (cl-callf concat (codemeld--block-body block) (propertize text 'face 'shadow))
    (when (codemeld--block-open block) (codemeld--redraw block))))

(defun codemeld--show-call (event)
  "Show EVENT, which is about a tool call."
  (cl-destructuring-bind (&key type agent call title path text output diff failed summary &allow-other-keys)
      event
    (let* ((key (cons agent call))
           (block (or (codemeld--live-block key)
                      (setf (codemeld--live-block key)
                            (codemeld--add-block (and agent (codemeld--live-block (cons nil agent)))
                                                 :title (or title "A call") :state 'running
                                                 :place (and path (list :path path)))))))
      (pcase type
        ("output"
         (let ((all (concat (codemeld--block-body block) text)))
           (setf (codemeld--block-body block)
                 (ansi-color-filter-apply (substring all (max 0 (- (length all) 4000))))))
         (codemeld--redraw block))
        ("tool_end"
         (setf (codemeld--block-body block) (if diff (lambda () (codemeld--diff-faces diff)) output))
         (codemeld--finish-block (codemeld--take-block key) (if failed 'failed 'done) summary))))))

(defun codemeld--show-todos (todos)
  "Show TODOS, and fold the list that they replace."
  (when-let* ((earlier (codemeld--take-block 'todos)))
    (setf (codemeld--block-open earlier) nil)
    (codemeld--redraw earlier))
  (setf (codemeld--live-block 'todos)
        (codemeld--add-block
         nil :title "Todo list" :open t
         :body (mapconcat (jsonrpc-lambda (&key text status &allow-other-keys)
                            (pcase status
                              ("done" (propertize (concat "[x] " text) 'face 'shadow))
                              ("active" (propertize (concat "[>] " text) 'face 'bold))
                              (_ (concat "[ ] " text))))
                          todos "\n"))))

(defun codemeld--show-problems (chat title problems)
  "List PROBLEMS under TITLE in CHAT, and have `next-error' go through them."
  (let ((root (codemeld--path (codemeld--chat-root chat))))
    (set-marker codemeld--next-error-from (point-max))
    (setq next-error-last-buffer (current-buffer))
    (codemeld--add-block
     nil :title "Problems" :summary title :open t
     :body (mapconcat (lambda (place)
                        (concat (propertize (format "%s:%d" (string-remove-prefix root (plist-get place :path))
                                                    (plist-get place :line))
                                            'face 'link 'mouse-face 'highlight 'codemeld-place place)
                                " " (plist-get place :message)))
                      problems "\n"))))

(defun codemeld--show-ask (ask)
  "Show that ASK waits, unless it is the user's own doing."
  (unless (plist-get ask :solicited)
    (setf (codemeld--live-block (plist-get ask :id))
          (codemeld--add-block nil :title (plist-get ask :title) :state 'waiting :summary "C-c C-a answers"
                               :ask ask :body (plist-get ask :body) :open t))))

(defun codemeld--show-answer (id choice)
  "Show that the ask ID was closed with CHOICE."
  (when-let* ((block (codemeld--take-block id)))
    (let ((choices (plist-get (codemeld--block-ask block) :choices)))
      (setf (codemeld--block-open block) nil (codemeld--block-ask block) nil)
      (codemeld--finish-block
       block nil (or (plist-get (seq-find (lambda (one) (equal (plist-get one :id) choice)) choices) :label)
                     "withdrawn")))))

(defun codemeld--show-event (chat event)
  "Show EVENT in the buffer of CHAT."
  (cl-destructuring-bind (&key type agent text reasoning summary &allow-other-keys) event
    (pcase type
      ((and "tool_start" (guard (equal (plist-get event :name) "todo")))) ; the list speaks for it
      ((or "tool_start" "output" "tool_end")
       (when (or (plist-get event :title) (plist-get event :failed)
                 (codemeld--live-block (cons agent (plist-get event :call))))
         (codemeld--show-call event)))
      ("ask" (codemeld--show-ask event) (codemeld--fill-windows))
      ("ask_closed" (codemeld--show-answer (plist-get event :id) (plist-get event :choice)))
      ("notice" (codemeld--add-paragraph
                 text (list (pcase (plist-get event :level) ("error" 'error) ("warning" 'warning) (_ 'shadow))
                            'fixed-pitch)))
      ("problems" (unless (seq-empty-p (plist-get event :problems))
                    (codemeld--show-problems chat (plist-get event :title) (plist-get event :problems))))
      ((guard agent)) ; a child's words reach the user as its report
      ("text" (codemeld--add-prose text))
      ("reasoning" (codemeld--add-reasoning text))
      ("assistant"
       (when (and reasoning (not (codemeld--live-block 'reasoning))) (codemeld--add-reasoning reasoning))
       (when (and text (not codemeld--stream)) (codemeld--add-prose text))
       (codemeld--end-prose))
      ("user"
       (set-marker codemeld--next-error-from (point-max))
       (codemeld--add-paragraph
        (concat (propertize (concat "> " (string-replace "\n" "\n> " text)) 'face 'codemeld-prompt)
                (mapconcat (lambda (label) (propertize (concat "\n  + " label) 'face 'shadow))
                           (plist-get event :attached) ""))))
      ("todos" (codemeld--show-todos (plist-get event :todos)))
      ("compaction"
       (codemeld--add-block nil :body summary
                            :title (if summary "Conversation compacted" "Old tool output dropped")))
      ("turn_end"
       (codemeld--end-prose)
       (dolist (call (seq-filter #'consp (mapcar #'car codemeld--live-blocks)))
         (codemeld--finish-block (codemeld--take-block call) 'failed "interrupted"))
       (pcase (plist-get event :reason)
         ("cancelled" (codemeld--add-paragraph "Interrupted." 'warning))
         ("failed" (codemeld--add-paragraph (or (plist-get event :error) "Failed.") 'error)))
       (unless (codemeld--chat-replaying chat) (codemeld--fill-windows)))
      ("reset"
       (codemeld--end-prose)
       (setq codemeld--live-blocks nil)
       (codemeld--writing (erase-buffer))))))

(add-hook 'codemeld--event-functions #'codemeld--show-event)

(provide 'codemeld-transcript)
;;; codemeld-transcript.el ends here
