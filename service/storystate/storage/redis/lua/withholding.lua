is_withheld = true
