std = "luajit"
globals = { "vim" }
max_line_length = false -- stylua's job
