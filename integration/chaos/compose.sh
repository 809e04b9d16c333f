#!/usr/bin/env bash
# Runs a command beside a private copy of docker-compose.yml, whose project name
# it gets in QUORUM_CHAOS_PROJECT. The containers go when the command ends or
# is interrupted.
set -euo pipefail
cd "$(dirname "$0")/../.."

project=quorum-chaos-$$
built_image=
child=
export QUORUM_CHAOS_PROJECT=$project
# Clear of the ports of the testbed, of the kernel's own, and of a user's nodes.
export REDIS_PORT_PREFIX=${REDIS_PORT_PREFIX:-$((3000 + $$ % 270))}

compose=(docker compose)
"${compose[@]}" version &>/dev/null || compose=(docker-compose)
compose+=(--project-name "$project")

# The machine's own server and client, with the libraries that they load.
build_image() {
	local programs
	programs=$(command -v redis-server redis-cli)
	# shellcheck disable=SC2046,SC2086 # one path a word
	tar --create --dereference --hard-dereference --directory / \
		$({ echo "$programs"; ldd $programs | grep -o '/[^ ]* (' | tr -d ' ('; } | sort -u | cut -c 2-) |
		docker import --change "ENV PATH=$(dirname $programs | paste -sd :)" --change 'WORKDIR /data' - "$1" >/dev/null
}

clean_up() {
	trap '' INT TERM HUP
	set +e
	if [[ $child ]]; then
		kill -KILL -- "-$child" 2>/dev/null
		wait "$child" 2>/dev/null
	fi
	# The label covers the nodes that the tests start, too.
	for id in $(docker ps --all --quiet --filter "label=com.docker.compose.project=$project"); do
		docker rm --force --volumes "$id" >/dev/null
	done
	"${compose[@]}" down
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

"${compose[@]}" up --detach
run "$@"
