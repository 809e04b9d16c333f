module github.com/quorum/quorum/redlock/gocronlock

go 1.26.0

replace github.com/quorum/quorum => ../..

require (
	github.com/go-co-op/gocron/v2 v2.15.0
	github.com/google/uuid v1.6.0
	github.com/quorum/quorum v0.0.0-20270104150329-961e5695378e
	golang.org/x/sync v0.25.0
)

require (
	github.com/alicebob/miniredis/v2 v2.40.0 // indirect
	github.com/gomodule/redigo v1.9.3 // indirect
	github.com/hashicorp/errwrap v1.0.0 // indirect
	github.com/hashicorp/go-multierror v1.1.1 // indirect
	github.com/jonboulle/clockwork v0.5.0 // indirect
	github.com/robfig/cron/v3 v3.0.1 // indirect
	github.com/yuin/gopher-lua v1.1.1 // indirect
	golang.org/x/exp v0.0.0-20240613232115-7f521ea00fb8 // indirect
)
