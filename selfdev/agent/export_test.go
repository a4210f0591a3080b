package agent

const GaveUp, Stuck = codeGaveUp, codeStuck
