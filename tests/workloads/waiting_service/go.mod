module waiting_service

go 1.21
