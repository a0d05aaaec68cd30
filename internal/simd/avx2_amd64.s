//go:build !purego

#include "textflag.h"
#include "go_asm.h"

// SPREAD fills a vector register, named as X and as Y, with one byte.
#define SPREAD(value, x, y) \
	MOVL         value, AX \
	VMOVD        AX, x     \
	VPBROADCASTB x, y

// MARK stores the marks of the 32 bytes at data(SI) in the halves at half(DI).
#define MARK(data, half) \
	VMOVDQU   data(SI), Y0                   \
	VPCMPEQB  Y0, Y8, Y1                     \
	VPMOVMSKB Y1, AX                         \
	MOVL      AX, (Marks_Quotes+half)(DI)    \
	VPCMPEQB  Y0, Y9, Y1                     \
	VPMOVMSKB Y1, AX                         \
	MOVL      AX, (Marks_LineFeeds+half)(DI) \
	VPCMPEQB  Y0, Y10, Y2                    \
	VPCMPEQB  Y0, Y11, Y3                    \
	VPOR      Y2, Y1, Y1                     \
	VPOR      Y3, Y1, Y1                     \
	VPMOVMSKB Y1, AX                         \
	MOVL      AX, (Marks_Ends+half)(DI)

// func markAVX2(marks []Marks, data []byte, delimiter byte)
TEXT ·markAVX2(SB), NOSPLIT, $0-49
	MOVQ    marks_base+0(FP), DI
	MOVQ    marks_len+8(FP), CX
	MOVQ    data_base+24(FP), SI
	MOVBLZX delimiter+48(FP), DX
	SPREAD($0x22, X8, Y8)   // quote
	SPREAD($0x0a, X9, Y9)   // LF
	SPREAD($0x0d, X10, Y10) // CR
	SPREAD(DX, X11, Y11)
	JMP     more

block:
	MARK(0, 0)
	MARK(32, 4)
	ADDQ $const_BlockBytes, SI
	ADDQ $Marks__size, DI

more:
	DECQ CX
	JGE  block
	VZEROUPPER
	RET

// func undoubleAVX2(text []byte, table *[512]undoubling) (write, second int)
TEXT ·undoubleAVX2(SB), NOSPLIT, $0-48
	MOVQ text_base+0(FP), SI
	MOVQ text_len+8(FP), CX
	MOVQ table+24(FP), R8
	MOVQ SI, DI
	XORL DX, DX           // 256 in the middle of a pair
	SPREAD($0x22, X8, X8) // quote
	JMP  more

word:
	VMOVQ     (SI), X0
	VPCMPEQB  X0, X8, X1
	VPMOVMSKB X1, AX
	LEAQ      (AX)(DX*1), BX
	IMUL3Q    $undoubling__size, BX, BX
	VPSHUFB   undoubling_places(R8)(BX*1), X0, X0
	VMOVQ     X0, (DI)
	ADDQ      undoubling_count(R8)(BX*1), DI
	POPCNTL   AX, AX
	ANDL      $1, AX
	SHLL      $8, AX
	XORL      AX, DX
	ADDQ      $8, SI

more:
	SUBQ $8, CX
	JGE  word
	SUBQ text_base+0(FP), DI
	MOVQ DI, write+32(FP)
	SHRL $8, DX
	MOVQ DX, second+40(FP)
	RET

// func escapeAVX2(dst, text []byte, table *[256][16]byte) (length int, ok bool)
TEXT ·escapeAVX2(SB), NOSPLIT, $0-65
	MOVQ dst_base+0(FP), DI
	ADDQ dst_len+8(FP), DI
	MOVQ text_base+24(FP), SI
	MOVQ text_len+32(FP), CX
	MOVQ table+48(FP), R8
	SPREAD($0x22, X8, X8)   // quote
	SPREAD($0x5c, X9, X9)   // backslash
	SPREAD($0x1f, X10, X10) // the last control character

word:
	MOVL    $8, DX       // how many of the word's bytes are text
	CMPQ    CX, DX
	CMOVQLT CX, DX
	VMOVLPS (SI), X9, X0 // the word, then backslashes

	VPMINUB   X0, X10, X1
	VPCMPEQB  X0, X1, X1
	VPMOVMSKB X1, AX
	BZHIL     DX, AX, AX
	JNZ       control

	VPCMPEQB  X0, X8, X1
	VPCMPEQB  X0, X9, X2
	VPOR      X1, X2, X1
	VPMOVMSKB X1, AX
	BZHIL     DX, AX, AX
	POPCNTL   AX, BX
	SHLL      $4, AX
	VPSHUFB   (R8)(AX*1), X0, X0
	VMOVDQU   X0, (DI)
	ADDQ      DX, BX
	ADDQ      BX, DI
	ADDQ      $8, SI
	SUBQ      $8, CX
	JGT       word

	SUBQ dst_base+0(FP), DI
	MOVQ DI, length+56(FP)
	MOVB $1, ok+64(FP)
	RET

control:
	MOVQ dst_len+8(FP), DI
	MOVQ DI, length+56(FP)
	MOVB $0, ok+64(FP)
	RET
