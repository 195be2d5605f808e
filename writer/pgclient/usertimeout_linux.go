package pgclient

import (
	"errors"
	"net"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// setUserTimeout bounds how long sent data may stay unacknowledged before a connection is given up.
func setUserTimeout(dialer *net.Dialer, millis int) {
	dialer.Control = func(network, _ string, socket syscall.RawConn) error {
		if !strings.HasPrefix(network, "tcp") {
			return nil
		}
		var refusal error
		err := socket.Control(func(fd uintptr) {
			refusal = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, millis)
		})
		return errors.Join(err, refusal)
	}
}
