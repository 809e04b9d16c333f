#!/usr/bin/env bash
# Runs a command whose tests start private copies of docker-compose.yml. It gives
# them an image and free ports, and removes what they leave if they are interrupted.
set -euo pipefail
cd "$(dirname "$0")/../.."

project=quorum-$$
built_image=
child=
export COMPOSE_PROJECT_NAME=$project # the start of each copy's name
# Clear of the ports of the testbed, of the kernel's own, and of a user's nodes.
export REDIS_PORT_PREFIX=${REDIS_PORT_PREFIX:-$((3000 + $$ % 270))}

compose=(docker compose)
"${compose[@]}" version &>/dev/null || compose=(docker-compose)

# The machine's own server and client, with the libraries that they load.
build_image() {
	local programs
	programs=$(command -v redis-server redis-cli)
	# shellcheck disable=SC2046,SC2086 # one path a word
	tar --create --dereference --hard-dereference --directory / \
		$({ echo "$programs"; ldd $programs | grep -o '/[^ ]* (' | tr -d ' ('; } | sort -u | cut -c 2-) |
		docker import --change "ENV PATH=$(dirname $programs | paste -sd :)" --change 'WORKDIR /data' - "$1" >/dev/null
}

# The ids in a listing that belong to this run's copies.
leftovers() {
	"$@" --format '{{.ID}} {{.Label "com.docker.compose.project"}}' |
		awk -v prefix="$project-chaos-" 'index($2, prefix) == 1 { print $1 }'
}

clean_up() {
	trap '' INT TERM HUP
	set +e
	if [[ $child ]]; then
		kill -KILL -- "-$child" 2>/dev/null
		wait "$child" 2>/dev/null
	fi
	for id in $(leftovers docker ps --all); do
		docker rm --force --volumes "$id" >/dev/null
	done
	for id in $(leftovers docker network ls); do
		docker network rm "$id" >/dev/null
	done
	[[ -z $built_image ]] || docker rmi "$built_image" >/dev/null
	rm -rf "$scratch"
}

# A job with a process group of its own, so that a signal is handled at once
# and clean_up can end all that the job has started.
run() {
	set -m
	TMPDIR=$scratch "$@" </dev/null &
	child=$!
	set +m
	wait "$child"
	child=
}

docker version >/dev/null
scratch=$(mktemp -d)
trap clean_up EXIT
trap 'exit 130' INT TERM HUP

# An image that is named or already here comes first. One built from this
# machine's server needs no registry. Failing both, Compose pulls the official one.
official=$("${compose[@]}" config | awk '$1 == "image:" { image = $2 } END { print image }')
if [[ -z ${REDIS_IMAGE:-} && $(uname) == Linux ]] && command -v redis-server >/dev/null &&
	! docker image inspect "$official" &>/dev/null; then
	echo "$official is not here (docker pull fetches it): building an image from $(command -v redis-server)"
	built_image=$project:local
	build_image "$built_image"
	export REDIS_IMAGE=$built_image
fi

run "$@"
