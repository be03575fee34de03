// A program whose Perl is in libperl. It runs a script, and then calls that one's `embedded` itself.

#include <EXTERN.h>
#include <perl.h>

#include <XSUB.h>

EXTERN_C void boot_DynaLoader(pTHX_ CV *cv);

// NOLINTBEGIN: Perl's macros would not pass.
static void call_back(pTHX_ CV *cv) {
    (void)cv;
    dXSARGS;
    SV *sub = ST(items - 1);
    PUSHMARK(SP);
    call_sv(sub, G_DISCARD | G_NOARGS);
    XSRETURN_IV(0);
}

static void add_functions(pTHX) {
    newXS("DynaLoader::boot_DynaLoader", boot_DynaLoader, __FILE__);
    newXS("main::call_back", call_back, __FILE__);
}

int main(int count, char **words, char **environment) {
    PERL_SYS_INIT3(&count, &words, &environment);
    PerlInterpreter *my_perl = perl_alloc();
    perl_construct(my_perl);
    if (perl_parse(my_perl, add_functions, count, words, NULL) != 0 || perl_run(my_perl) != 0) {
        return 99;
    }
    char *none[] = {NULL};
    call_argv("embedded", G_DISCARD, none);
    return 0;
}
// NOLINTEND
