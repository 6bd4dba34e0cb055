"""The one vocabulary of headings: what a column's name says that it holds."""

from __future__ import annotations

import re

# The headings of columns that hold labels, in lower case and without punctuation.
_ROLES = {
    "sample": "iid sample samples sampleid samplename taxa taxon line lines lineid linename individual individuals "
    "individualid ind indiv indid animal animalid gid accession clone strain variety cultivar germplasm "
    "germplasmname entry subject subjectid hybrid designation",
    "marker": "marker markers markerid markername snp snps snpid snpname rs rsid locus loci variant variantid "
    "probesetid alleleid site",
    "name": "id ids name names genotype genotypes",
    "family": "fid family familyid",
    "contig": "chr chrid chrom chromosome contig scaffold lg linkagegroup",
    "position": "pos position bp positionbp posbp physicalposition basepair",
    "ref": "ref reference refallele a2 allele2 allelea",
    "alt": "alt alternate altallele a1 allele1 alleleb",
    "counted": "counted",
    "alleles": "allele alleles",
    "relative": "pat mat sire dam father mother",
    "statistic": "maf callrate missing missingrate freq frequency allelefreq allelefrequency heterozygosity hwe",
    "other": "cm strand assembly center protlsid assaylsid panel panellsid qccode sex gender phenotype population pop "
    "breed index unnamed0 note notes comment comments remarks rep replicate block plot plate well batch year age "
    "generation group trial location",
}
_ROLE_OF = {word: role for role, words in _ROLES.items() for word in words.split()}
# Beside phenotypes, the other words for a sample as often head a factor, such as `variety`, or number the plots.
_RECORD_IDS = re.compile(
    r"[ieg]?id|name|(sample|taxa|taxon|line|genotype|individual|animal|subject|strain|clone|accession)s?(id|name)?"
)

SUMMARY_LABEL = r"((grand |sub)?totals?|sum|mean|average|median|min|max|sd|std|count):?"
"""The pattern, in lower case, of what a spreadsheet's row of totals has in place of an ID."""


def role(heading: str) -> str | None:
    """What a column with this heading holds, if it is a label."""
    # TASSEL heads its column of taxa with what runs along that row.
    if heading.lower() in ("<marker>", "<trait>"):
        return "sample"
    return _ROLE_OF.get(_word(heading))


def names_samples(heading: str) -> bool:
    """Whether this is a usual heading for the sample IDs of a table of records."""
    return heading.lower() == "<trait>" or bool(_RECORD_IDS.fullmatch(_word(heading)))


def _word(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())
