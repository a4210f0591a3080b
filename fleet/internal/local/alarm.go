package local

// Alarm is something that raises the signal once, and stays in it for as long as it stands.
type Alarm struct {
	// Problem is what it is known by. Advice may change without raising the signal again.
	Problem, Advice string
	// Letter is the key of a letter that tells of the same, and so is no news of its own.
	Letter string
}

// Alarms makes one of each problem.
func Alarms(problems []string) (alarms []Alarm) {
	for _, problem := range problems {
		alarms = append(alarms, Alarm{Problem: problem})
	}
	return alarms
}

func (a Alarm) String() string {
	if a.Advice == "" {
		return a.Problem
	}
	return a.Problem + " " + a.Advice
}
