module goprofiled

go 1.21
