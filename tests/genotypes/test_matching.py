import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from elpgv_dist.genotypes.matching import match_markers
from elpgv_dist.genotypes.views import with_sums


def markers(alleles, **columns):
    ref, alt = zip(*(pair.split("/") for pair in alleles.split()), strict=True)
    return pd.DataFrame(
        {"id": "", "contig": "1", "position": np.arange(len(ref)) + 1, "ref": ref, "alt": alt, **columns}
    )


def counts(match):
    return {name: count for name, count in match.counts.items() if count}


def test_each_fate_by_hand():
    match = match_markers(markers("A/G A/G A/G A/G A/T A/G A/G"), markers("a/g G/A T/C C/T A/T A/C", contig="Chr01"))
    assert_array_equal(match.index, [0, 1, 2, 3, -1, -1, -1])
    assert_array_equal(match.flip, [0, 1, 0, 1, 0, 0, 0])
    assert list(match.counts.values()) == [1, 1, 1, 1, 0, 1, 1, 1]


def test_ambiguous_sites_are_used_where_the_strand_agrees():
    match = match_markers(markers("A/G A/T C/G AT/A"), markers("G/A T/A C/G A/AT"))
    assert_array_equal(match.flip, [1, 1, 0, 1])
    assert counts(match) == {"same": 1, "swapped": 3}
    assert counts(match_markers(markers("A/T C/G"), markers("A/T C/G"))) == {"same": 2}
    assert counts(match_markers(markers("A/T C/G"), markers("T/A C/G"))) == {"strand_ambiguous": 2}


def test_a_site_with_one_allele_seen_matches_by_it():
    match = match_markers(markers("A/G A/G A/T A/T A/G"), markers("A/ G/ A/ T/ /A"))
    assert_array_equal(match.index, range(5))
    assert_array_equal(match.flip, [0, 1, 0, 1, 1])
    assert_array_equal(match_markers(markers("A/G A/G"), markers("T/ C/")).flip, [0, 1])


def test_raw_files_name_only_the_counted_allele():
    match = match_markers(markers("/A /A /C"), markers("/A /G /G"))
    assert counts(match) == {"same": 1, "swapped": 1, "strand_ambiguous": 1}


def test_names_serve_only_where_there_is_no_map():
    model = markers("A/G A/G", id=["p", "q"])
    assert_array_equal(match_markers(model, markers("/ /", id=["q", "p"], position=0)).index, [1, 0])
    assert counts(match_markers(model, model.assign(position=[8, 9]))) == {"absent": 2}
    assert counts(match_markers(model.assign(contig="X"), model.assign(contig="23"))) == {"same": 2}


def test_markers_that_share_a_position_keep_their_own():
    model = markers("A/G A/G A/C A/C A/T", id=["p", "q", "", "", ""], position=7)
    assert_array_equal(match_markers(model, model).index, range(5))
    assert_array_equal(match_markers(model, model.iloc[[4, 1, 2]]).index, [-1, 1, 2, 2, 0])


def test_a_site_with_more_alleles_matches_by_the_counted_one():
    model = markers("A/G C/A C/G C/T", position=[1, 7, 7, 7])
    match = match_markers(model, markers("A/G A/T A/G A/C", position=[1, 7, 7, 7]))
    assert (match.index.tolist(), match.sums) == ([0, 4, 2, 1], (((1, 2, 3), 1),))
    heterozygote = match_markers(model, markers("A/G A/G", position=[1, 7]))
    assert (heterozygote.index.tolist(), heterozygote.flip.tolist()) == ([0, 1, 1, 2], [False, True, False, False])
    assert heterozygote.sums == (((1,), 0),)


@pytest.mark.parametrize("kept", [[0, 1, 2, 3], [0, 1]])
@pytest.mark.parametrize("order", ["ACGT", "GTAC", "TCAG", "CAGT"])
def test_counts_at_such_a_site_do_not_depend_on_the_reference(vcf, read, calls, order, kept):
    def source(alleles):
        pairs = ["/".join(str(alleles.index(base)) for base in call) for call in ("CC", "CA", "AA", "GG", "GT", "AT")]
        site = f"1 7 q {alleles[0]} {','.join(alleles[1:])} GT {' '.join(pairs)} ./."
        return read(vcf("a b c d e f g", "1 5 p A G GT" + " 0/1" * 7, site, name=f"{alleles}.vcf"))

    old, new = source("CAGT"), source(order)
    match = match_markers(old.variants.iloc[kept], new.variants)
    values = calls(with_sums(new, match.sums))[match.index]
    assert_array_equal(np.where(match.flip[:, None], 2 - values, values), calls(old)[kept])


def test_parts_of_a_site_that_plink_swapped_and_indels_are_not_summed():
    assert not match_markers(markers("C/A A/G", position=7), markers("A/C A/G", position=7)).sums
    assert match_markers(markers("C/A", position=7), markers("A/C A/AT", position=7)).sums == (((0,), 1),)


def test_one_column_of_numbers_cannot_stand_for_several_alleles():
    split, column = markers("C/A C/G", id="q", position=7), markers("/", id="q", position=0)
    assert counts(match_markers(split, column)) == {"alleles_differ": 2}
    assert counts(match_markers(column, split)) == {"alleles_differ": 1}
    assert_array_equal(match_markers(split, split.assign(ref="", alt="")).index, [0, 1])


def test_one_sample_in_letters_gets_its_calls_in_the_batch(write, read, calls):
    rng = np.random.default_rng(0)
    alleles = [rng.choice(list("ACGT"), 2, replace=False) for _ in range(80)]
    table = pd.DataFrame([["".join(rng.choice(pair, 2)) for _ in range(20)] for pair in alleles])
    table = table.add_prefix("s").add_prefix("q", axis=0).rename_axis("marker")
    batch = read(write("batch.csv", table.to_csv()))
    alone = read(write("alone.csv", table[["s3"]].iloc[::-1].to_csv()), like=batch.description)
    match = match_markers(batch.variants, alone.variants)
    values = calls(alone)[match.index, 0]
    assert (match.index >= 0).all()
    assert_array_equal(np.where(match.flip, 2 - values, values), calls(batch)[:, 3])
