//go:build unix

package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"syscall"
)

// postgresScript runs a server until its input ends, and then leaves nothing
// behind. It takes the folder of PostgreSQL's programs and a port, finds its
// password in the environment, and prints one line once the server is ready.
const postgresScript = `
set -e
PATH=$1:$PATH
dir=$(mktemp -d "${TMPDIR:-/tmp}/bank.XXXXXX")
cd "$dir"
trap 'pg_ctl stop -D data -m immediate >/dev/null 2>&1 || true; cd /; rm -r "$dir"' EXIT
trap exit PIPE TERM
echo "$PASSWORD" >password
initdb -D data --username=bank --pwfile=password --auth=scram-sha-256 --no-locale --no-sync >/dev/null
pg_ctl start -D data -l log -o "-h 127.0.0.1 -p $2 -k '' -c fsync=off" >/dev/null || { cat log >&2; exit 1; }
echo ready
read -r _ || true
`

// startPostgres starts a throwaway server, in a temporary folder and on loopback.
func startPostgres() (url string, server *child, err error) {
	bin, err := findPostgres()
	if err != nil {
		return "", nil, fmt.Errorf("finding PostgreSQL (on Debian: apt-get install postgresql): %w", err)
	}
	owner, err := serverUser()
	if err != nil {
		return "", nil, err
	}
	port, err := freePort()
	if err != nil {
		return "", nil, err
	}
	password := rand.Text()

	cmd := exec.Command("sh", "-c", postgresScript, "sh", bin, strconv.Itoa(port))
	cmd.Env = append(os.Environ(), "PASSWORD="+password)
	cmd.Dir = "/" // The server's user may have no right to our own folder.
	// In a session of its own, the server outlasts a Ctrl-C or a TERM until the books are checked.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: owner}
	server, _, err = startChild(cmd)
	if err != nil {
		return "", nil, fmt.Errorf("starting PostgreSQL: %w", err)
	}
	return fmt.Sprintf("postgres://bank:%s@127.0.0.1:%d/postgres?sslmode=disable", password, port), server, nil
}

// findPostgres returns the folder of the server's programs, which Debian keeps off the PATH.
func findPostgres() (string, error) {
	output, err := exec.Command("pg_config", "--bindir").Output()
	if err != nil {
		return "", err
	}
	bin := strings.TrimSpace(string(output))
	_, err = exec.LookPath(bin + "/initdb")
	return bin, err
}

// serverUser returns nil, which means the current user, unless that is root:
// PostgreSQL refuses to run as root.
func serverUser() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	account, err := user.Lookup("postgres")
	if err != nil {
		return nil, fmt.Errorf("PostgreSQL cannot run as root: %w", err)
	}
	uid, uidErr := strconv.ParseUint(account.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(account.Gid, 10, 32)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

func freePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}
