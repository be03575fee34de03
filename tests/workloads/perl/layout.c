// Prints a release's row of the table of offsets, and checks those that the walker takes as fixed.

// Only Perl's own source may see a slab.
#define PERL_CORE

#include <EXTERN.h>
#include <perl.h>

#define IS(value, expected) _Static_assert((value) == (expected), #value)
#define AT(type, member, expected) IS(offsetof(type, member), expected)

AT(PERL_SI, si_cxstack, 8);
AT(PERL_SI, si_prev, 16);
AT(PERL_SI, si_cxix, 32);
AT(PERL_SI, si_cxsubix, 40);
AT(PERL_SI, si_type, 44);
IS(PERLSI_SORT, 3);

IS(sizeof(PERL_CONTEXT), 104);
AT(PERL_CONTEXT, cx_type, 0);
AT(PERL_CONTEXT, blk_oldcop, 16);
AT(PERL_CONTEXT, blk_oldscopesp, 40);
AT(PERL_CONTEXT, blk_sub.retop, 48);
AT(PERL_CONTEXT, blk_eval.retop, 48);
AT(PERL_CONTEXT, blk_eval.old_namesv, 64);
AT(PERL_CONTEXT, blk_sub.cv, 72);
AT(PERL_CONTEXT, blk_format.cv, 72);
IS(CXt_NULL, 0);
IS(CXt_SUB, 9);
IS(CXt_FORMAT, 10);
IS(CXt_EVAL, 11);
#ifdef CXt_DEFER
IS(CXt_DEFER, 13);
#endif
IS(CXp_MULTICALL, 0x10);
IS(CXp_SUB_RE, 0x40);
IS(CXp_TRYBLOCK, 0x40);

AT(SV, sv_flags, 12);
IS(SVt_PVGV, 9);
IS(SVt_PVHV, 12);
IS(SVt_PVCV, 13);
IS(SVt_PVFM, 14);
AT(XPVCV, xcv_stash, 32);
AT(XPVCV, xcv_start_u, 40);
AT(XPVCV, xcv_gv_u, 56);
AT(XPVCV, xcv_flags, 92);
IS(CVf_ISXSUB, 8);
IS(CVf_NAMED, 0x8000);
IS(CVf_LEXICAL, 0x10000);
AT(XPVGV, xiv_u, 32);
AT(XPVGV, xnv_u, 40);
AT(XPVHV, xhv_max, 24);
IS(SVf_OOK, 0x02000000);
AT(struct xpvhv_aux, xhv_name_u, 0);
AT(struct xpvhv_aux, xhv_name_count, 28);
AT(struct shared_he, shared_he_he.hent_hek, 8);
AT(struct shared_he, shared_he_hek, 24);
AT(HEK, hek_key, 8);

AT(COP, op_targ, 24);
AT(COP, cop_line, 36);
AT(COP, cop_file, 48);
IS(OP_DBSTATE, OP_NEXTSTATE + 1);
AT(OPSLOT, opslot_offset, 2);
AT(OPSLOT, opslot_op, 8);

#if PERL_VERSION >= 36
AT(struct xpvhv_with_aux, xhv_aux, 32);
#endif

#ifdef OpMySLAB
#define SLOTS_ORIGIN offsetof(OPSLAB, opslab_slots)
#else
#define SLOTS_ORIGIN 0
#endif

int main(void) {
    dprintf(STDOUT_FILENO,
            "Release { minor: %d, operations: %d, require: %d, enter_try: %d, layout: Layout { "
            "statement: %zu, stack: %zu, catcher: %zu, next_statement: %d, slab_head: %d, "
            "has_name_in_body: %d } },",
            PERL_VERSION, MAXO, OP_REQUIRE, OP_ENTERTRY, offsetof(PerlInterpreter, Icurcop),
            offsetof(PerlInterpreter, Icurstackinfo), offsetof(PerlInterpreter, Itop_env),
            OP_NEXTSTATE, (int)offsetof(OPSLAB, opslab_head) - (int)SLOTS_ORIGIN,
            PERL_VERSION >= 36);
}
