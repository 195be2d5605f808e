package monitor

import (
	"net/http"
	"runtime/pprof"
	"strconv"
	"time"
)

// These routes answer `go tool pprof`. Importing net/http/pprof instead would add its routes to http.DefaultServeMux,
// and so switch profiling on in any program that embeds a worker.

const defaultProfileSeconds, longestProfileSeconds = 30, 3600

func serveProfile(w http.ResponseWriter, request *http.Request) {
	profile := pprof.Lookup(request.PathValue("name"))
	if profile == nil {
		http.Error(w, "the profiles are profile (CPU), heap, allocs and goroutine", http.StatusNotFound)
		return
	}
	debug, _ := strconv.Atoi(request.FormValue("debug")) // anything but a number gives the binary form
	_ = profile.WriteTo(w, debug)                        // a client that has hung up needs no answer
}

func serveCPUProfile(w http.ResponseWriter, request *http.Request) {
	seconds := defaultProfileSeconds
	if text := request.FormValue("seconds"); text != "" {
		seconds, _ = strconv.Atoi(text) // a mistake gives a number that is refused below
	}
	if seconds < 1 || seconds > longestProfileSeconds {
		http.Error(w, "seconds must be from 1 to "+strconv.Itoa(longestProfileSeconds), http.StatusBadRequest)
		return
	}
	if err := pprof.StartCPUProfile(w); err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	defer pprof.StopCPUProfile()
	select {
	case <-time.After(time.Duration(seconds) * time.Second):
	case <-request.Context().Done():
	}
}
