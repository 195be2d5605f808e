package notes

// WorkerTokens has a note for each recent worker, named by the token that it shows in the consumer group. A member whose
// token is not here writes to another target. These notes have no topic.
const WorkerTokens Kind[struct{}] = "worker_token"
