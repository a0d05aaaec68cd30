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

// func doubleAVX2(dst, text []byte, table *[256][16]byte, delimiter byte) (length int, special bool)
TEXT ·doubleAVX2(SB), NOSPLIT, $0-73
	MOVQ    dst_base+0(FP), DI
	ADDQ    dst_len+8(FP), DI
	MOVQ    text_base+24(FP), SI
	MOVQ    text_len+32(FP), CX
	MOVQ    table+48(FP), R8
	MOVBLZX delimiter+56(FP), DX
	SPREAD($0x22, X8, X8)   // quote
	SPREAD($0x0a, X9, X9)   // LF
	SPREAD($0x0d, X10, X10) // CR
	SPREAD(DX, X11, X11)
	XORL    R9, R9          // the special bytes that were met

word:
	MOVL    $8, DX       // how many of the word's bytes are text
	CMPQ    CX, DX
	CMOVQLT CX, DX
	VMOVLPS (SI), X8, X0 // the word, then quotes

	VPCMPEQB  X0, X8, X1
	VPCMPEQB  X0, X9, X2
	VPCMPEQB  X0, X10, X3
	VPCMPEQB  X0, X11, X4
	VPOR      X1, X2, X2
	VPOR      X3, X4, X3
	VPOR      X2, X3, X2
	VPMOVMSKB X2, AX
	BZHIL     DX, AX, AX
	ORL       AX, R9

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

	SUBQ  dst_base+0(FP), DI
	MOVQ  DI, length+64(FP)
	TESTL R9, R9
	SETNE special+72(FP)
	RET

// func unescapeAVX2(dst, text []byte, table *[257][8]byte) (length int, ok bool)
TEXT ·unescapeAVX2(SB), NOSPLIT, $0-65
	MOVQ dst_base+0(FP), DI
	ADDQ dst_len+8(FP), DI
	MOVQ text_base+24(FP), SI
	MOVQ text_len+32(FP), CX
	MOVQ table+48(FP), R8
	SPREAD($0x22, X8, X8) // quote
	SPREAD($0x5c, X9, X9) // backslash
	TESTQ CX, CX
	JZ   done

word:
	MOVL    $8, DX // how many of the word's bytes are text
	CMPQ    CX, DX
	CMOVQLT CX, DX
	VMOVQ   (SI), X0
	VMOVQ   1(SI), X2

	VPCMPEQB  X0, X9, X1
	VPCMPEQB  X2, X8, X2
	VPMOVMSKB X1, AX
	VPMOVMSKB X2, BX
	BZHIL     DX, AX, AX
	NOTL      BX
	TESTL     AX, BX // a backslash with no quote after it
	JNZ       other

	POPCNTL AX, BX
	VPSHUFB (R8)(AX*8), X0, X0
	VMOVQ   X0, (DI)
	SUBQ    BX, DX
	ADDQ    DX, DI
	ADDQ    $8, SI
	SUBQ    $8, CX
	JGT     word

done:
	SUBQ dst_base+0(FP), DI
	MOVQ DI, length+56(FP)
	MOVB $1, ok+64(FP)
	RET

other:
	MOVQ dst_len+8(FP), DI
	MOVQ DI, length+56(FP)
	MOVB $0, ok+64(FP)
	RET

// func skipStringAVX2(text []byte) int
TEXT ·skipStringAVX2(SB), NOSPLIT, $0-32
	MOVQ text_base+0(FP), SI
	MOVQ text_len+8(FP), CX
	SUBQ $32, CX
	XORL DI, DI
	SPREAD($0x22, X8, Y8)   // quote
	SPREAD($0x5c, X9, Y9)   // backslash
	SPREAD($0x1f, X10, Y10) // the last control character

block:
	CMPQ      DI, CX
	JGT       done
	VMOVDQU   (SI)(DI*1), Y0
	VPCMPEQB  Y0, Y8, Y1
	VPMOVMSKB Y1, AX
	VPCMPEQB  Y0, Y9, Y1
	VPMOVMSKB Y1, BX
	VPMINUB   Y0, Y10, Y1
	VPCMPEQB  Y0, Y1, Y1
	VPMOVMSKB Y1, DX

	// Up to the first stop, each backslash has a quote after it and each quote a backslash before it.
	MOVL AX, R8
	SHRL $1, R8
	NOTL R8
	ANDL BX, R8
	SHLL $1, BX
	NOTL BX
	ANDL BX, AX
	ORL  R8, DX
	ORL  AX, DX
	JNZ  stop
	ADDQ $32, DI
	JMP  block

stop:
	BSFL DX, DX
	ADDQ DX, DI

done:
	MOVQ DI, ret+24(FP)
	VZEROUPPER
	RET

// func followsAVX2(text []byte, table *[3][16]byte) bool
TEXT ·followsAVX2(SB), NOSPLIT, $0-33
	MOVQ           text_base+0(FP), SI
	MOVQ           text_len+8(FP), CX
	MOVQ           table+24(FP), R8
	VBROADCASTI128 (R8), Y8
	VBROADCASTI128 16(R8), Y9
	VBROADCASTI128 32(R8), Y10
	SPREAD($0x0f, X11, Y11)
	SPREAD($0x80, X12, Y12)
	SPREAD($0x60, X13, Y13)   // less this, only the start of three or four bytes keeps its top bit
	SPREAD($0x70, X14, Y14)   // and only that of four
	VPXOR          Y7, Y7, Y7 // what was wrong
	SUBQ           $const_lookBack, CX
	JMP            more

block:
	VMOVDQU 2(SI), Y0
	VMOVDQU 3(SI), Y2
	VPSRLW  $4, Y0, Y1
	VPSRLW  $4, Y2, Y2
	VPAND   Y11, Y0, Y0
	VPAND   Y11, Y1, Y1
	VPAND   Y11, Y2, Y2
	VPSHUFB Y1, Y8, Y1
	VPSHUFB Y0, Y9, Y0
	VPSHUFB Y2, Y10, Y2
	VPAND   Y1, Y0, Y0
	VPAND   Y2, Y0, Y0

	VMOVDQU  1(SI), Y1
	VMOVDQU  (SI), Y2
	VPSUBUSB Y13, Y1, Y1
	VPSUBUSB Y14, Y2, Y2
	VPOR     Y2, Y1, Y1
	VPAND    Y12, Y1, Y1
	VPXOR    Y1, Y0, Y0
	VPOR     Y0, Y7, Y7
	ADDQ     $32, SI

more:
	SUBQ   $32, CX
	JGE    block
	VPTEST Y7, Y7
	SETEQ  ret+32(FP)
	VZEROUPPER
	RET
