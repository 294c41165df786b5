module mortise

go 1.26
