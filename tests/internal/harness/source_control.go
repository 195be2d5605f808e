package harness

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"testing"
)

// ask sends a request about the connector, and returns the reply.
func (c *connector) ask(t testing.TB, method, resource string) []byte {
	t.Helper()
	body, err := c.connect.call(t.Context(), method, "/connectors/"+c.Prefix+"/"+resource, nil)
	Must(t, err)
	return body
}

// changeState returns once the connector and its task are in the state that an action leads to. A stopped one has no task.
func (c *connector) changeState(t testing.TB, action, state string, tasks int) {
	t.Helper()
	c.connect.requests.Lock()
	defer c.connect.requests.Unlock()
	_, err := c.connect.send(t.Context(), http.MethodPut, "/connectors/"+c.Prefix+"/"+action, nil)
	Must(t, err)
	Eventually(t, func() error {
		var status struct {
			Connector struct{ State string }
			Tasks     []struct{ State string }
		}
		body, err := c.connect.send(t.Context(), http.MethodGet, "/connectors/"+c.Prefix+"/status", nil)
		Must(t, err)
		Must(t, json.Unmarshal(body, &status))
		if status.Connector.State != state || len(status.Tasks) != tasks || (tasks > 0 && status.Tasks[0].State != state) {
			return fmt.Errorf("the connector is %v, want %s", status, state)
		}
		return nil
	})
}

// Pause returns once the connector sends nothing more.
func (c *connector) Pause(t testing.TB) { c.changeState(t, "pause", "PAUSED", 1) }

// Resume starts a paused or stopped connector again.
func (c *connector) Resume(t testing.TB) { c.changeState(t, "resume", "RUNNING", 1) }

// Reconfigure restarts the connector with more settings.
func (c *connector) Reconfigure(t testing.TB, settings map[string]string) {
	t.Helper()
	var config map[string]string
	Must(t, json.Unmarshal(c.ask(t, http.MethodGet, "config"), &config))
	maps.Copy(config, settings)
	c.changeState(t, "stop", "STOPPED", 0)
	Must(t, c.connect.Create(t.Context(), c.Prefix, config))
	c.Resume(t)
}

// startOver calls meanwhile while the connector is stopped, and has it forget its position.
func (c *connector) startOver(t testing.TB, meanwhile func()) {
	t.Helper()
	c.changeState(t, "stop", "STOPPED", 0)
	meanwhile()
	c.ask(t, http.MethodDelete, "offsets")
	c.Resume(t)
}
