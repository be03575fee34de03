#include "textflag.h"
#include "funcdata.h"

TEXT ·Call(SB), $0-0
	NO_LOCAL_POINTERS
	CALL ·spin(SB)
	RET
