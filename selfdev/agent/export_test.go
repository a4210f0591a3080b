package agent

import "time"

const GaveUp, Stuck = codeGaveUp, codeStuck

func (c *Config) AnswerWithin(limit time.Duration) { c.answerWithin = limit }

func (c Config) Reminder(spent Spent, lastTokens, attempts int) string {
	return c.left(spent, time.Duration(spent.Seconds)*time.Second, lastTokens, attempts).reminder()
}
