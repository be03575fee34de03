module go_events

go 1.21
