"""Small inputs in the formats that programs write, each for the product 96x24x48 TN."""

import json


def hipblaslt_trace(dtype="R_16BF", epilogue="DEFAULT biasPointer=0x0", batch=1, **changes):
    words = {"output": dtype, "compute": "32F", "scalars": "alpha=1 beta=0", "n": 24} | changes

    def matrix(name, rows, cols, dtype):
        batched = f" batch_count={batch} batch_stride={rows * cols}" if batch > 1 else ""
        return f"{name}=0x7f00 {name}desc=[type={dtype} rows={rows} cols={cols} ld={rows}{batched}]"

    return (
        "[2026-02-03 04:05:06][HIPBLASLT][77][Trace][rocblaslt_matmul] "
        f"{matrix('A', 48, 96, dtype)} {matrix('B', 48, words['n'], dtype)} "
        f"{matrix('C', 96, 24, words['output'])} {matrix('D', 96, 24, words['output'])} "
        f"computeDesc=[computeType=COMPUTE_{words['compute']} scaleType=R_32F transA=OP_T "
        f"transB=OP_N epilogue=EPILOGUE_{epilogue}] workSpace=0x7e00 workSpaceSizeInBytes=4096 "
        f"{words['scalars']} stream=0x55 \n"
    )


def docker(text):
    records = ({"log": line, "stream": "stderr", "time": "0"} for line in text.splitlines(True))
    return "".join(json.dumps(each, separators=(",", ":")) + "\n" for each in records)


COMMAND = "hipblaslt-bench -r bf16_r -m 96 -n 24 -k 48 --transA T\n"
ROCBLAS_TRACE = (
    "rocblas_gemm_ex,T,N,96,24,48,1,0xa0,bf16_r,48,0xb0,bf16_r,48,0,0xc0,bf16_r,96,0xc0,bf16_r,96,"
    "f32_r,0,0,none,atomics_allowed\n"
)
RESULT_HEADER = (
    "[0]:transA,transB,grouped_gemm,batch_count,m,n,k,alpha,lda,stride_a,beta,ldb,stride_b,ldc,"
    "stride_c,ldd,stride_d,a_type,b_type,c_type,d_type,compute_type,scaleA,scaleB,scaleC,scaleD,"
    "amaxD,activation_type,bias_vector,bias_type,hipblaslt-Gflops,hipblaslt-GB/s,us\n"
)
RESULT_ROW = (
    "    T,N,0,1,96,24,48,1,48,4608,0,48,1152,96,2304,96,2304,bf16_r,bf16_r,bf16_r,bf16_r,f32_r,"
    "0,0,0,0,0,none,0,non-supported type,22.1,1.6,10\n"
)
AITER_MISS = (
    "[aiter] shape is M:24, N:96, K:48 dtype='torch.bfloat16' otype='torch.bfloat16' bias=False, "
    "scaleAB=False, bpreshuffle=False, not found tuned config in /tmp/bf16_tuned_gemm.csv, "
    "will use default config! using torch solution:0\n"
)
OP, PARAMS = "GemmTunableOp_BFloat16_TN", "tn_96_24_48_ld_48_48_96"
LOOKUP = f"ResultEntry found for {OP},{PARAMS}\n"
TUNING = f"finding fastest for {OP}({PARAMS}) out of 9 candidates\n"
ALGORITHM_CACHE = (
    "dev_cap,m,n,k,trans_a,trans_b,type_a,type_b,type_d,bias_type,lda,ldb,ldd,fp8_scale,epi,comp,"
    "scale,ws_min,ws_max,algo_id,aidx\n"
    "904,96,24,48,T,N,bfloat16,bfloat16,bfloat16,-,48,48,96,0,-,f32,float32,0,4096,7,0\n"
)
FIND_EXACT = """Bench:
  ProblemSizes:
  - [96, 24, 1, 48]
  ProblemType:
    ComputeInputDataType: b
    DataTypeC: b
    DataTypeD: b
    TransposeA: 1
CreateLogic: {}
"""
LOGS = {
    "hipblaslt trace": hipblaslt_trace(),
    "rocblas trace": ROCBLAS_TRACE,
    "bench results": RESULT_HEADER + RESULT_ROW,
    "aiter misses": AITER_MISS,
    "tunableop look-ups": LOOKUP,
    "tunableop tuning": TUNING,
}
SAMPLES = LOGS | {
    "docker": docker(COMMAND),
    "algorithm cache": ALGORITHM_CACHE,
    "find_exact": FIND_EXACT,
}
