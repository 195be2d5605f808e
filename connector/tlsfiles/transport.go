package tlsfiles

import (
	"net/http"
	"sync"
)

// transport makes requests to a peer with what its files hold at the time. A refused handshake is a blocking fault.
type transport struct {
	peer Peer
	base *http.Transport

	mu      sync.Mutex
	current *http.Transport // nil before the first request
	from    contents
}

// Transport returns one with base's settings, apart from TLS.
func (p Peer) Transport(base *http.Transport) http.RoundTripper {
	return &transport{peer: p, base: base}
}

// Client returns one for rare requests, which keeps no connection open.
func (p Peer) Client() *http.Client {
	return &http.Client{Transport: p.Transport(&http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true})}
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	transport, err := t.refresh()
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // as a RoundTripper must
		}
		return nil, err
	}
	response, err := transport.RoundTrip(request)
	return response, t.peer.Explain(err)
}

func (t *transport) refresh() (*http.Transport, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	read, err := t.peer.read()
	if err != nil || t.current != nil && read == t.from {
		return t.current, err
	}
	config, err := t.peer.parse(read)
	if err != nil {
		return nil, err
	}
	if t.current != nil {
		t.current.CloseIdleConnections()
	}
	t.current, t.from = t.base.Clone(), read
	t.current.TLSClientConfig, t.current.TLSNextProto = config, nil
	return t.current, nil
}

// CloseIdleConnections is what [http.Client.CloseIdleConnections] calls.
func (t *transport) CloseIdleConnections() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current != nil {
		t.current.CloseIdleConnections()
	}
}
