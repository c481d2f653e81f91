;;; codemeld-complete.el --- Complete @files and /commands  -*- lexical-binding: t -*-

;; SPDX-License-Identifier: MIT

;;; Commentary:

;; The server matches and ranks, so its items go through a completion style
;; that filters nothing.

;;; Code:

(require 'codemeld-chat)

(defun codemeld--complete ()
  "Complete the word before point.  This is for `completion-at-point-functions'."
  (let* ((chat codemeld--chat)
         (draft (codemeld--text (max (minibuffer-prompt-end) (- (point) 2000)) (point)))
         (fetch (lambda (text) (codemeld--fetch chat :codemeld/complete (list :text text) 5)))
         (result (and (string-match-p "\\`/\\|@" draft) (funcall fetch draft)))
         (word (plist-get result :word))
         (before (string-remove-suffix (or word "") draft)))
    (unless (seq-empty-p (plist-get result :items))
      (list (- (point) (length word)) (point)
            (lambda (text _predicate action)
              (pcase action
                ('metadata '(metadata (category . codemeld) (display-sort-function . identity)
                                      (cycle-sort-function . identity)))
                ((or 't 'nil 'lambda)
                 (unless (equal text word) (setq word text result (funcall fetch (concat before text))))
                 (let ((all (mapcar (lambda (item) (plist-get item :text)) (plist-get result :items))))
                   (cond ((eq action t) all)
                         (action (and (member text all) t))
                         ((cdr all) text)
                         (t (or (equal text (car all)) (car all))))))))
            :annotation-function
            (lambda (text)
              (seq-some (lambda (item) (and (equal (plist-get item :text) text) (plist-get item :detail)
                                            (concat "  " (plist-get item :detail))))
                        (plist-get result :items)))))))

(defun codemeld--try-completion (text table predicate _point)
  "Complete TEXT in TABLE, under PREDICATE."
  (let ((found (try-completion text table predicate)))
    (if (stringp found) (cons found (length found)) found)))

(defun codemeld--all-completions (text table predicate _point)
  "Return every item for TEXT in TABLE, under PREDICATE."
  (all-completions text table predicate))

(add-to-list 'completion-styles-alist
             '(codemeld codemeld--try-completion codemeld--all-completions
                        "As the codemeld server ranks them."))
(add-to-list 'completion-category-defaults '(codemeld (styles codemeld)))

(provide 'codemeld-complete)
;;; codemeld-complete.el ends here
