module tenants

go 1.18
