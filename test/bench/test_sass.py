"""Reading nvdisasm's listings."""

import sass


def test_the_main_loop_is_the_innermost_that_multiplies():
    listing = """
    .L_x_0:
        /*0000*/ MOV R0, RZ ;
    .L_x_1:
        /*0010*/ SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], R0 ;
        /*0020*/ @!P0 BRA `(.L_x_3) ;
    .L_x_2:
        /*0030*/ HMMA.16816.F32 R4, R8, R12, R4 ;
        /*0040*/ NOP ;
        /*0050*/ @P1 BRA `(.L_x_1) ;
        /*0060*/ HMMA.16816.F32 R4, R8, R12, R4 ;
        /*0070*/ @P2 BRA `(.L_x_0) ;
        /*0080*/ EXIT ;
    .L_x_3:
        /*0090*/ @!P0 BRA `(.L_x_3) ;
        /*00a0*/ BRA `(.L_x_2) ;
    """
    assert [instruction.family for instruction in sass.main_loop(listing)] == ["SYNCS", "BRA", "HMMA", "BRA"]
