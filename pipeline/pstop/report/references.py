"""Works that several pages cite."""

MA_2017 = (
    "Ma N (2017). Human Learning and Decision-Making, and Their Applications. Dissertation, "
    "University of California, San Diego."
)
ARON_2007 = (
    "Aron AR, Behrens TE, Smith S, Frank MJ, Poldrack RA (2007). Triangulating a cognitive control "
    "network using diffusion-weighted magnetic resonance imaging (MRI) and functional MRI. Journal "
    "of Neuroscience 27:3743-3752."
)
HARLE_2015 = (
    "Harlé KM, Stewart JL, Zhang S, Tapert SF, Yu AJ, Paulus MP (2015). Bayesian neural adjustment "
    "of inhibitory control predicts emergence of problem stimulant use. Brain 138:3413-3426."
)
HARLE_2016 = (
    "Harlé KM, Zhang S, Ma N, Yu AJ, Paulus MP (2016). Reduced neural recruitment for Bayesian "
    "adjustment of inhibitory control in methamphetamine dependence. Biological Psychiatry: "
    "Cognitive Neuroscience and Neuroimaging 1:448-459."
)
IDE_2013 = (
    "Ide JS, Shenoy P, Yu AJ, Li CS (2013). Bayesian prediction and evaluation in the anterior "
    "cingulate cortex. Journal of Neuroscience 33:2039-2047."
)
ROLLS_2020 = (
    "Rolls ET, Huang CC, Lin CP, Feng J, Joliot M (2020). Automated anatomical labelling atlas 3. "
    "NeuroImage 206, 116189. doi:10.1016/j.neuroimage.2019.116189"
)
