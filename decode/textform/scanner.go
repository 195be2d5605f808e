package textform

// scanner reads a text from the left. A step that fails marks it as failed, so a parser need only ask at the end.
type scanner struct {
	rest   []byte
	failed bool
}

func (s *scanner) done() bool { return !s.failed && len(s.rest) == 0 }

func (s *scanner) require(condition bool) { s.failed = s.failed || !condition }

func (s *scanner) take(char byte) bool {
	if len(s.rest) == 0 || s.rest[0] != char {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

// sign takes a sign if there is one, and reports whether it was a minus.
func (s *scanner) sign() bool { return !s.take('+') && s.take('-') }

func (s *scanner) digits() []byte {
	end := 0
	for end < len(s.rest) && s.rest[end]-'0' <= 9 {
		end++
	}
	digits := s.rest[:end]
	s.rest = s.rest[end:]
	return digits
}

// number takes between least and most digits, and most must be below 19.
func (s *scanner) number(least, most int) int64 {
	digits := s.digits()
	if len(digits) < least || len(digits) > most {
		s.failed = true
		return 0
	}
	var value int64
	for _, digit := range digits {
		value = value*10 + int64(digit-'0')
	}
	return value
}

func (s *scanner) signedNumber(mostDigits int) int64 {
	if s.sign() {
		return -s.number(1, mostDigits)
	}
	return s.number(1, mostDigits)
}

// nanos takes the fraction of a second, if there is one.
func (s *scanner) nanos() int64 {
	if !s.take('.') {
		return 0
	}
	before := len(s.rest)
	value := s.number(1, 9)
	for range 9 - (before - len(s.rest)) {
		value *= 10
	}
	return value
}
