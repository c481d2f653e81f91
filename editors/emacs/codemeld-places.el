;;; codemeld-places.el --- Jump to citations and problems  -*- lexical-binding: t -*-

;; SPDX-License-Identifier: MIT

;;; Commentary:

;; A place is a plist of :path, :line and :column.  Text either carries one
;; as its `codemeld-place' property, or spells one as FILE:LINE.

;;; Code:

(require 'codemeld-chat)
(require 'xref)

(defvar-local codemeld--next-error-from nil
  "A marker at the place that `next-error' last visited.")

(defun codemeld--search-place (limit &optional backward)
  "Move over the next place before LIMIT, or the last one if BACKWARD.
Return it, with the match data on its text."
  (let (place)
    (while (and (not place)
                (re-search-forward "[^0-9]:\\([0-9]\\{1,9\\}\\)\\(?::\\([0-9]\\{1,9\\}\\)\\)?"
                                   limit t (if backward -1 1)))
      (let* ((colon (1+ (match-beginning 0)))
             (start (save-excursion (goto-char colon) (skip-chars-backward "[:alnum:]_./+-") (point)))
             (path (buffer-substring-no-properties start colon)))
        (setq place (or (get-text-property colon 'codemeld-place)
                        (and (string-match-p "[./]" path) (not (string-prefix-p "//" path))
                             (list :path path :line (string-to-number (match-string 1))
                                   :column (and (match-string 2) (string-to-number (match-string 2)))))))
        (set-match-data (list start (match-end 0)))))
    place))

(defun codemeld--place-at-point ()
  "Return the place at point, if any."
  (or (get-text-property (point) 'codemeld-place)
      (save-excursion
        (let ((here (point)) place)
          (forward-line 0)
          (while (and (setq place (codemeld--search-place (line-end-position))) (< (point) here)))
          (and place (<= (match-beginning 0) here) place)))))

(defun codemeld--place-file (place)
  "Return Emacs's name for the file of PLACE."
  (codemeld--file (plist-get place :path) (codemeld--chat-root codemeld--chat)))

(defun codemeld--visit (place)
  "Go to PLACE, and keep codemeld's own windows.  The xref stack leads back."
  (let ((file (codemeld--place-file place)))
    (unless (or (get-file-buffer file) (file-exists-p file))
      (user-error "There is no file %s" (plist-get place :path)))
    (xref-push-marker-stack)
    (pop-to-buffer (codemeld--find-file file)
                   (cond ((window-dedicated-p) '((display-buffer-reuse-window display-buffer-use-some-window)))
                         ((buffer-local-value 'codemeld--chat (window-buffer)) t)
                         (t display-buffer--same-window-action)))
    (when-let* ((line (plist-get place :line)))
      (widen)
      (goto-char (codemeld--line-start line))
      (goto-char (min (line-end-position) (+ (point) (max 0 (1- (or (plist-get place :column) 1)))))))))

(defun codemeld--step-to-place (backward)
  "Move over a place, forward or BACKWARD.
Return it if it is a problem or a citation, and its file exists."
  (let ((place (or (codemeld--search-place nil backward) (user-error "No more places in the chat")))
        (properties (text-properties-at (1- (match-end 0)))))
    (and (or (plist-get properties 'codemeld-place) (plist-get properties 'codemeld-prose))
         (file-exists-p (codemeld--place-file place))
         place)))

(defun codemeld--next-error (count reset)
  "Visit the place that is COUNT away, from the start if RESET.
This is the chat's `next-error-function'."
  (let (place)
    (save-excursion
      (goto-char (if reset (point-min) codemeld--next-error-from))
      (when (<= count 0) (skip-chars-backward "0-9:"))
      (when (and (zerop count) (not (bobp))) (backward-char))
      (dotimes (_ (max 1 (abs count)))
        (while (not (setq place (codemeld--step-to-place (< count 0))))))
      (when (< count 0) (codemeld--search-place nil))
      (set-marker codemeld--next-error-from (point)))
    (codemeld--visit place)
    (when-let* ((text (plist-get place :message))) (message "%s" text))))

(provide 'codemeld-places)
;;; codemeld-places.el ends here
