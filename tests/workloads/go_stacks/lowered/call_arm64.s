#include "textflag.h"
#include "funcdata.h"

// An unwinder that looks for Call's return address at the stack pointer ends here, with no doubt.
TEXT decoy<>(SB), NOSPLIT|NOFRAME|TOPFRAME, $0-0
	MOVD R0, R0
	RET

TEXT ·Call(SB), $0-0
	NO_LOCAL_POINTERS
	SUB  $16, RSP
	MOVD $decoy<>+4(SB), R0
	MOVD R0, (RSP)
	BL   ·spin(SB)
	ADD  $16, RSP
	RET
