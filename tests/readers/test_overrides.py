"""Override files as inputs, also after a spreadsheet has had them."""

import pytest

from sweep.core.errors import InputError
from sweep.core.problem import Problem
from sweep.readers import read_files

ROCBLAS = """transA,transB,M,N,batch_count,K,alpha,beta,lda,ldb,ldc,input_type,output_type,\
compute_type,solution_index
T,N,96,8,2,64,1,1,64,72,96,f16_r,f32_r,f32_r,7
"""
HIPBLASLT = """transA,transB,batch_count,m,n,k,beta,ldb,a_type,b_type,c_type,compute_type,\
solution_index
T,N,2,96,8,64,1,72,f16_r,f16_r,f32_r,f32_r,7
"""
MEANT = Problem.create(
    96, 8, 64, "f16", batch=2, trans_a="T", beta=1.0, ldb=72, c_type="f32", d_type="f32"
)


def by_rows(change):
    return lambda text: "".join(f"{','.join(change(row.split(',')))}\n" for row in text.split())


SAVED = {
    "as it is": str,
    "on Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "with semicolons": lambda text: text.replace(",", ";"),
    "titles in words": lambda text: text.replace("transA", "Trans A").replace("_type", " Type"),
    "columns reversed": by_rows(reversed),
    "sizes swapped": by_rows(lambda row: [*row[:4], row[5], row[4], *row[6:]]),
}


def read(tmp_path, text):
    (path := tmp_path / "tuned.csv").write_bytes(text.encode())
    return read_files([path])


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("text", [ROCBLAS, HIPBLASLT], ids=["rocblas", "hipblaslt"])
def test_the_problem_is_the_same_however_the_file_was_saved(tmp_path, text, saved):
    (entry,) = read(tmp_path, SAVED[saved](text)).entries.values()
    assert (entry.problem, entry.from_rocblas) == (MEANT, text == ROCBLAS)


def test_rocblas_rows_need_no_header_and_may_have_either_length(tmp_path):
    strided = "T,N,96,8,2,64,1,1,64,72,96,0,576,768,f16_r,f32_r,f32_r,7\n"
    for text in ROCBLAS, ROCBLAS.partition("\n")[2]:
        assert [each.stride_a for each in read(tmp_path, text + strided).entries] == [6144, 0]
    with pytest.raises(InputError, match=r"tuned.csv:3: this row has 4 fields"):
        read(tmp_path, f"{ROCBLAS}T,N,96,8\n")


def test_a_named_solution_is_a_warm_start(tmp_path):
    text = HIPBLASLT.replace("_index", "_index,solution_name").replace(",7\n", ",7,Cijk_MT64\n")
    (entry,) = read(tmp_path, text).entries.values()
    assert [each[:2] for each in entry.warm_starts] == [("Cijk_MT64", "hipblaslt")]
